"""What a policy's folder holds beside its weights: its circuit, and how to prompt it."""

from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from qecwitness.errors import InputError
from qecwitness.files import decode_versioned, read_text_file, to_json, write_atomically
from qecwitness.gym.levels import Level
from qecwitness.gym.options import PromptStyle
from qecwitness.gym.surface import SurfaceSpec
from qecwitness.model.target import read_stim_file
from qecwitness.policy.libraries import Architecture, check_attention, refusing

FORMAT = 1
MANIFEST_FILE = "policy.json"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of `policy.json`.

    Attributes:
        level: the name of the level whose circuit is in `circuit_file`.
        surface: that level's distance, rounds, p and basis, unless it is a user's circuit.
        base: the pretrained model that it came from; None for one trained from scratch.
        lora_rank: 0 if the folder holds all weights, and not an adapter for `base`.
        attention: one of `libraries.ATTENTIONS`, or None for Transformers' default.
        architecture: of a model trained from scratch.
        recorded: digests of the recorded shots that it learned from.
    """

    format: int = FORMAT
    level: str
    surface: SurfaceSpec | None = None
    prompt_style: PromptStyle
    base: str | None = None
    lora_rank: int = 0
    load_in_4bit: bool = False
    attention: str | None = None
    architecture: Architecture = "gpt2"
    circuit_file: Literal["circuit.stim", "circuit.dem"] = "circuit.stim"
    recorded: list[str] = []


class SavedPolicy(NamedTuple):
    folder: Path
    manifest: Manifest
    level: Level


def write_manifest(folder: Path, manifest: Manifest, level: Level) -> None:
    """Call it once the weights are written: the manifest is what marks a folder as complete."""
    write_atomically(folder / manifest.circuit_file, f"{level.circuit}\n".encode())
    write_atomically(folder / MANIFEST_FILE, to_json(manifest, indent=2) + b"\n")


def read_policy(folder: Path, name: str) -> SavedPolicy:
    if not (folder / MANIFEST_FILE).is_file():
        raise InputError(
            f"{name} is not a trained policy: it has no {MANIFEST_FILE}. Give the --out folder of "
            "a finished `qecwitness train`, or a checkpoint-N folder inside it."
        )
    text, where = read_text_file(folder / MANIFEST_FILE), f"{MANIFEST_FILE} of {name}"
    with refusing(f"{where} is damaged", "Restore it from a copy.", msgspec.DecodeError):
        manifest = decode_versioned(text, Manifest, FORMAT, f"{name} has policy")
    check_attention(manifest.attention, where)
    level = Level(manifest.level, read_stim_file(folder / manifest.circuit_file), manifest.surface)
    return SavedPolicy(folder, manifest, level)
