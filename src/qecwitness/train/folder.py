"""A run's folder: what it was started with, and the checkpoint that it can resume from."""

import fcntl
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from qecwitness.errors import InputError
from qecwitness.model.target import read_text_file
from qecwitness.policy.manifest import MANIFEST_FILE
from qecwitness.witness.format import write_atomically

FORMAT = 1
RUN_FILE = "run.json"
PROGRESS_FILE = "progress.json"


class _Options(msgspec.Struct):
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


def earlier_defaults(out: Path) -> dict[str, Any]:
    """The settings that the run in `out`, if there is one, is not known to have been given."""
    if not (out / RUN_FILE).is_file():
        return {}
    given = _read(out / RUN_FILE, _Options).given
    earlier = _read(out / RUN_FILE, dict[str, Any])
    return {name: value for name, value in earlier.items() if name not in given}


def check_usable(out: Path, settings: dict[str, Any]) -> None:
    """Refuses a folder that holds anything but a run with these very settings."""
    if not (out / RUN_FILE).is_file():
        if out.exists() and (not out.is_dir() or any(not _is_draft(f) for f in out.iterdir())):
            raise InputError(f"{out} exists and is not a training run. Choose a new --out folder.")
        return
    earlier = _read(out / RUN_FILE, dict[str, Any])
    # A setting that a later release added is missing from an earlier run, and is no change.
    changes = [
        f"{name}={earlier[name]!r}, not {value!r}"
        for name, value in ({"format": FORMAT} | settings).items()
        if earlier.get(name, value) != value
    ]
    if changes or "format" not in earlier:
        raise InputError(
            f"{out} holds another run ({'; '.join(changes) or 'not of qecwitness'}). Repeat its "
            "command to resume it, or choose a new --out folder."
        )


@contextmanager
def claim(out: Path, settings: dict[str, Any], given: list[str]) -> Iterator[None]:
    """Creates or reopens a run. The lock ends with the process, however that ends."""
    run = {"format": FORMAT} | settings | {"given": given}
    content = msgspec.json.format(msgspec.json.encode(run)) + b"\n"
    try:
        write_atomically(out / RUN_FILE, content, replace=False)
    except FileExistsError:
        check_usable(out, settings)
    with (out / RUN_FILE).open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another process is training in {out}. Wait for it, or choose a new --out folder."
            ) from None
        yield


def is_complete(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).is_file()


def last_checkpoint(out: Path) -> Path | None:
    """The latest whole checkpoint. One that a kill cut short is removed."""
    found = {}
    for folder in out.iterdir():
        if step := re.fullmatch(r"checkpoint-(\d+)", folder.name):
            if is_complete(folder):
                found[int(step[1])] = folder
            else:
                shutil.rmtree(folder)
    return found[max(found)] if found else None


def read_progress(folder: Path) -> RunProgress:
    progress: RunProgress = _read(folder / PROGRESS_FILE, RunProgress)
    return progress


def write_progress(folder: Path, progress: RunProgress) -> None:
    write_atomically(folder / PROGRESS_FILE, msgspec.json.encode(progress) + b"\n")


def _is_draft(file: Path) -> bool:
    return re.fullmatch(r"\.[0-9a-f]{16}\.tmp", file.name) is not None


def _read(path: Path, kind: Any) -> Any:
    try:
        return msgspec.json.decode(read_text_file(path), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}. Choose a new --out folder.") from None
