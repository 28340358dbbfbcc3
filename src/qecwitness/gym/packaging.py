"""Writes the folder that `openenv build` and `openenv push` expect."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import metadata
from pathlib import Path

from qecwitness.errors import InputError
from qecwitness.files import check_writable, to_json
from qecwitness.gym.catalogue import Catalogue
from qecwitness.gym.keys import is_file_name
from qecwitness.gym.levels import NAMED_LEVELS, LevelLike

_PACKAGE = Path(__file__).parents[1]
_TEMPLATE = Path(__file__).with_name("template")


def write_package(folder: Path, levels: Sequence[LevelLike] = ()) -> None:
    """`levels` are offered beside the named ones. A full disk leaves no part of it behind."""
    files = dict([*_environment(levels), *_library()])
    try:
        check_writable(folder.parent)
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not an empty folder. Choose a new one.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.absolute().parent) as scratch:
            draft = Path(scratch, "draft")
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
            (draft / "outputs").mkdir()
            folder.mkdir(exist_ok=True)
            for entry in draft.iterdir():
                entry.rename(folder / entry.name)
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another.") from None


def _environment(levels: Sequence[LevelLike]) -> Iterator[tuple[Path, bytes]]:
    for file in _TEMPLATE.rglob("*.in"):
        yield file.relative_to(_TEMPLATE).with_suffix(""), file.read_bytes()
    listed: dict[str, list[str]] = {"codes": [], "files": []}
    for name, level in Catalogue(levels).levels.items():
        if not level.spec:
            listed["files"].append(name if is_file_name(name) else name + level.suffix)
            yield Path("server/levels", listed["files"][-1]), f"{level.circuit}\n".encode()
        elif name not in NAMED_LEVELS:
            listed["codes"].append(name)
    yield Path("server/levels.json"), to_json(listed, indent=2)


def _library() -> Iterator[tuple[Path, bytes]]:
    """This very qecwitness, so that the image depends on no index or repository having it."""
    for file in _PACKAGE.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            yield Path("library", file.relative_to(_PACKAGE.parent)), file.read_bytes()
    about = metadata("qecwitness")
    requirements = [line.partition(";") for line in about.get_all("Requires-Dist", [])]
    needed = [name for name, _, marker in requirements if not marker or "serve" in marker]
    project = (
        f'[project]\nname = "qecwitness"\nversion = "{about["Version"]}"\n'
        f'license = "{about["License-Expression"]}"\ndependencies = {json.dumps(needed)}\n\n'
        '[build-system]\nrequires = ["hatchling>=1.27"]\nbuild-backend = "hatchling.build"\n'
    )
    yield Path("library/pyproject.toml"), project.encode()
