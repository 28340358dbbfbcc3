"""Reads users' files, and writes ours: whole, versioned, and over nothing that is not ours."""

import io
import json
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from qecwitness.errors import InputError

MAX_FILE_BYTES = 1 << 30  # a file is read whole

T = TypeVar("T")


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text_file(path: Path) -> str:
    """Reads a file that a user saved, with or without a byte order mark."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_file(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


class _Header(msgspec.Struct):
    format: int


def to_json(value: object, indent: int | None = None) -> bytes:
    """ASCII, so that a file name that is not UTF-8 survives, and any terminal can print it."""
    separators = (",", ":") if indent is None else None
    # A field that NumPy worked out may still be one of its scalars.
    plain = msgspec.to_builtins(value, enc_hook=lambda scalar: scalar.item())
    return json.dumps(plain, indent=indent, separators=separators).encode()


def from_json(text: str | bytes, record: type[T]) -> T:
    try:
        return msgspec.convert(json.loads(text), record, str_keys=True)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise msgspec.DecodeError(f"JSON is malformed: {error}") from None


def check_replaceable(path: Path, ours: bytes) -> None:
    """Refuses a file that holds anything, unless its start matches the pattern `ours`."""
    check_writable(path.parent)
    if os.path.lexists(path):
        start = b"?"
        if path.is_file() and os.access(path, os.R_OK):
            with path.open("rb") as file:
                start = file.read(1024)
        if start and not re.match(ours, start):
            raise InputError(
                f"{path} exists, and qecwitness did not write it. Choose another name."
            )


def write_atomically(path: Path, content: bytes, *, replace: bool = True) -> None:
    """Readers see the old file or the whole new one. Without `replace`, a taken name raises."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            os.link(draft, path)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.exists():
            raise
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def check_writable(folder: Path) -> None:
    """Refuses before a search, not after it. The folder is made only when it is needed."""
    existing = next(
        path for path in [folder.absolute(), *folder.absolute().parents] if path.exists()
    )
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"Cannot write in {folder}: {existing} is no writable folder. Choose another."
        )


def decode_versioned(text: str, record: type[T], supported: int, owner: str) -> T:
    """Reads the format number first, so that a later format is not taken for a damaged file."""
    version = from_json(text, _Header).format
    if version != supported:
        raise InputError(
            f"{owner} format {version}, and this release reads format {supported}. "
            "Upgrade qecwitness."
        )
    return from_json(text, record)
