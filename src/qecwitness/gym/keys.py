"""Keys that name a circuit by its content, such as `mine.stim@5f1c0e22a9b3d847`."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import stim

from qecwitness.gym.surface import SurfaceSpec
from qecwitness.model.target import parse_stim, read_stim_text

Source: TypeAlias = "stim.Circuit | stim.DetectorErrorModel"
"""What a level is made from. Here a detector error model counts as a circuit."""

UNNAMED = "circuit"

CIRCUITS: dict[str, tuple[str, Source, SurfaceSpec | None]] = {}
"""The name, circuit and spec behind each key, which stays good after its file has changed."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def circuit_digest(circuit: Source) -> str:
    """Of the text that Stim prints, so that saving a circuit, which rounds it, changes nothing."""
    return digest(str(circuit).encode())


def circuit_key(name: str, circuit: Source, spec: SurfaceSpec | None = None) -> str:
    key = f"{name}@{circuit_digest(circuit)}"
    if key not in CIRCUITS:
        CIRCUITS[key] = name, circuit.copy(), spec
    return key


def file_key(path: Path) -> str:
    """Reads the file every time: a quick rewrite can leave its size and date as they were."""
    return _text_key(path, read_stim_text(path))


@lru_cache(16)
def _text_key(path: Path, text: str) -> str:
    return circuit_key(as_unicode(path.name), parse_stim(text, path.suffix, str(path)))


def is_file_name(name: str) -> bool:
    return name.lower().endswith((".stim", ".dem"))


def names_a_circuit(name: str) -> bool:
    """Whether a level's name is that of a user's circuit, and so says nothing of its content."""
    return name == UNNAMED or is_file_name(name)


def as_unicode(name: str) -> str:
    """Replaces the bytes of a file name that are not UTF-8, which JSON cannot hold."""
    return os.fsencode(name).decode(errors="replace")
