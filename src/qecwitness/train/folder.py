"""A run's folder: what it was started with, and the checkpoint that it can resume from."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from qecwitness.errors import InputError
from qecwitness.files import check_writable, from_json, read_text_file, to_json, write_atomically
from qecwitness.gym import keys
from qecwitness.policy.libraries import refusing
from qecwitness.policy.manifest import MANIFEST_FILE

FORMAT = 1
RUN_FILE = "run.json"
PROGRESS_FILE = "progress.json"
_KEPT_CHECKPOINTS = 2  # the latest, and one to fall back on
_BEFORE_OPTIONS = {"architecture": "gpt2", "recorded": None}  # for a run that does not name them

_T = TypeVar("_T")


class _Given(msgspec.Struct):
    given: list[str] = []


class RunProgress(msgspec.Struct):
    """What a checkpoint needs beyond the trainer's own state.

    Attributes:
        starts: the step at which each level of the curriculum began, or is to begin.
        seconds: the wall time up to `step`, over all attempts.
    """

    step: int = 0
    starts: list[int] = []
    seconds: float = 0.0
    cpu_seconds: float = 0.0


def writing(out: Path) -> Any:
    """Surrounds writes alone: torch, safetensors and tokenizers each fail in a way of their own."""
    remedy = "Make room there and repeat the command, or choose another --out folder."
    return refusing(f"Cannot write in {out}", remedy, Exception)


def earlier_defaults(out: Path) -> dict[str, Any]:
    """The settings that the run in `out`, if there is one, is not known to have been given."""
    if not os.path.isfile(out / RUN_FILE):
        return {}
    given = _read(out / RUN_FILE, _Given).given
    earlier = _BEFORE_OPTIONS | _read(out / RUN_FILE, dict[str, Any])
    return {name: value for name, value in earlier.items() if name not in given}


def check_usable(out: Path, settings: dict[str, Any]) -> None:
    """Refuses a folder that holds anything but a run with these very settings."""
    with writing(out):
        if not (out / RUN_FILE).is_file():
            if out.exists() and (not out.is_dir() or not all(map(_is_draft, out.iterdir()))):
                raise _not_a_run(out)
        else:
            _check_same_run(out, {"format": FORMAT} | settings)
        if not is_complete(out):
            check_writable(out)


def _check_same_run(out: Path, settings: dict[str, Any]) -> None:
    earlier = _BEFORE_OPTIONS | _read(out / RUN_FILE, dict[str, Any])
    if (settings.keys() & {"format", "stage", "circuit"}) - earlier.keys():
        raise _not_a_run(out)
    if all(keys.names_a_circuit(str(each.get("level"))) for each in (earlier, settings)):
        del earlier["level"]  # the digest decides, so the file may have been renamed
    # A setting that a later release added is missing from an earlier run, and is no change.
    changes = [
        f"{name}={earlier[name]!r}, not {value!r}"
        for name, value in settings.items()
        if earlier.get(name, value) != value
    ]
    if changes:
        raise InputError(
            f"{out} holds another run ({'; '.join(changes)}). Repeat its command, on the same "
            "circuit, to resume it, or choose a new --out folder."
        )
    circuit = out / settings.get("circuit_file", "circuit.stim")
    if (
        circuit.exists()
        and not is_complete(out)
        and keys.digest(circuit.read_bytes().removesuffix(b"\n")) != earlier["circuit"]
    ):
        raise InputError(f"{circuit} is not this run's, which would replace it. Move it.")


def _not_a_run(out: Path) -> InputError:
    return InputError(f"{out} exists and is not a training run. Choose a new --out folder.")


@contextmanager
def claim(out: Path, settings: dict[str, Any], given: list[str]) -> Iterator[None]:
    """Creates or reopens a run. The lock ends with the process, however that ends."""
    run = {"format": FORMAT} | settings | {"given": given}
    try:
        write_atomically(out / RUN_FILE, to_json(run, indent=2) + b"\n", replace=False)
    except FileExistsError:
        check_usable(out, settings)
    with writing(out):
        file = (out / RUN_FILE).open("r+b")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another process is training in {out}. Wait for it, or choose a new --out folder."
            ) from None
        yield


def is_complete(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).is_file()


def prune_checkpoints(out: Path) -> Path | None:
    """Removes old checkpoints and any that a kill cut short, and gives the latest.

    The trainer's own pruning would also remove a user's `checkpoint-100-best`.
    """
    with writing(out):
        found = {
            int(step[1]): folder
            for folder in out.iterdir()
            if (step := re.fullmatch(r"checkpoint-(\d+)", folder.name))
        }
        whole = [found[step] for step in sorted(found) if is_complete(found[step])]
        for folder in set(found.values()) - set(whole[-_KEPT_CHECKPOINTS:]):
            shutil.rmtree(folder)
    return whole[-1] if whole else None


def read_progress(folder: Path) -> RunProgress:
    return _read(folder / PROGRESS_FILE, RunProgress)


def write_progress(folder: Path, progress: RunProgress) -> None:
    write_atomically(folder / PROGRESS_FILE, to_json(progress) + b"\n")


def _is_draft(file: Path) -> bool:
    return re.fullmatch(r"\.[0-9a-f]{16}\.tmp", file.name) is not None


def _read(path: Path, kind: type[_T]) -> _T:
    with refusing(f"{path} is damaged", "Choose a new --out folder.", ValueError):
        return from_json(read_text_file(path), kind)
