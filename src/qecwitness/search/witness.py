"""The witness file: versioned JSON that holds a failure and all that its replay needs."""

import itertools
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from qecwitness.errors import InputError
from qecwitness.files import decode_versioned, read_text_file, to_json, write_atomically
from qecwitness.model.failures import Failure

FORMAT = 1

T = TypeVar("T")
Limit = Annotated[float, msgspec.Meta(gt=0)]
"""A case's time or memory. At 0 or less, any subject would seem to hang or crash."""


class Witness(Failure, kw_only=True):
    """A confirmed failure.

    Attributes:
        target: the target's name.
        subject: which kind of subject failed, and so which class restores `case`.
        case: the model, the subject's name and the calls to make. It never holds code.
    """

    format: int = FORMAT
    target: str
    subject: str
    case: dict[str, Any]


def failure_fields(failure: Failure) -> dict[str, Any]:
    """The fields that a witness and a finding take over from a failure."""
    return {name: getattr(failure, name) for name in Failure.__struct_fields__}


def save_witness(witness: Witness, folder: Path, script: str | None = None) -> Path:
    """Writes `<target>-<kind>-<n>.json`, and the script as `.py`, at the first n that fits both.

    A file that differs is never overwritten.
    """
    files = {".json": to_json(witness, indent=1) + b"\n"}
    if script is not None:
        files[".py"] = script.encode()
    name = re.sub(
        r"(?i)\.(stim|dem|py|qasm|npz|npy|mtx|alist)(?=:|$)", "", Path(witness.target).name
    )
    stem = re.sub(r"[^\w.]+", "_", name).strip("._")[:80] or "target"
    for number in itertools.count(1):
        path = folder / f"{stem}-{witness.kind}-{number}.json"
        taken = [suffix for suffix in (".json", ".py") if os.path.lexists(path.with_suffix(suffix))]
        if all(_holds(path.with_suffix(suffix), files.get(suffix)) for suffix in taken):
            with suppress(FileExistsError):  # another run took the name just now
                for suffix in (suffix for suffix in files if suffix not in taken):
                    write_atomically(path.with_suffix(suffix), files[suffix], replace=False)
                break
    return path


def _holds(path: Path, content: bytes | None) -> bool:
    return path.is_file() and path.read_bytes() == content


def load_witness(path: Path) -> Witness:
    text = read_text_file(path)
    try:
        return decode_versioned(text, Witness, FORMAT, f"{path} has witness")
    except msgspec.DecodeError as error:
        raise not_a_witness(path, error) from None


def witnesses_in(folder: Path) -> dict[Path, Witness]:
    return {
        path: load_witness(path) for path in sorted(folder.glob("*.json")) if _may_be_witness(path)
    }


def _may_be_witness(file: Path) -> bool:
    """Passes over other JSON, such as a campaign's results, but not over a damaged file."""
    try:
        content = msgspec.json.decode(read_text_file(file))
    except (msgspec.DecodeError, RecursionError):
        return True
    return isinstance(content, dict) and "case" in content


@dataclass(frozen=True)
class ReplayRequest:
    """A witness, and what the caller wants changed.

    Attributes:
        code: the decoder or pipeline to run, in place of the one that the witness names.
        reference: the same for the decoder that it was compared with.
        announce: told which code is about to run, before it does.
    """

    witness: Witness
    path: Path
    code: object = None
    python: Any = None
    deadline: float | None = None
    announce: Callable[[str], None] = field(default=lambda code: None)
    reference: Any = None

    def case(self, record: type[T]) -> T:
        try:
            return msgspec.convert(self.witness.case, record)
        except msgspec.ValidationError as error:
            raise not_a_witness(self.path, f"{error} of the case") from None

    def find(self, name: str | None, label: str) -> str:
        """Looks for a `file.py:name` where it was, then where it would be had its project moved.

        `label` is the name as it was typed. Any other sort of name is returned as it is.
        """
        if name is None:
            raise InputError(
                f"{self.path} came from {label}, an object with no importable name. "
                "Name the code to replay with --decoder."
            )
        place, _, attribute = name.rpartition(":")
        if not place.lower().endswith(".py"):
            return name
        return f"{self.find_file(place, label.rpartition(':')[0])}:{attribute}"

    def find_file(self, place: str, typed: str) -> str:
        folders = [Path(), self.path.parent, self.path.absolute().parent.parent]
        moved = (folder / file for file in (typed or place, Path(place).name) for folder in folders)
        if found := next((file for file in (place, *moved) if os.path.isfile(str(file))), None):
            return str(found)
        raise InputError(
            f"{self.path} names {place}, which is not here. Give its place with --decoder."
        )


def not_a_witness(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is not a valid witness: {cause}. Give a file that `test` wrote.")
