"""What a policy's folder holds beside its weights: its circuit, and how to prompt it."""

from pathlib import Path

import msgspec

from qecwitness.errors import InputError
from qecwitness.files import decode_versioned, read_text_file, write_atomically
from qecwitness.gym.levels import Level
from qecwitness.gym.options import PromptStyle
from qecwitness.gym.surface import SurfaceSpec
from qecwitness.model.target import read_stim_file
from qecwitness.policy.libraries import check_attention

FORMAT = 1
MANIFEST_FILE = "policy.json"
CIRCUIT_FILE = "circuit.stim"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of `policy.json`.

    Attributes:
        level: the name of the level whose circuit is in `circuit.stim`.
        surface: that level's distance, rounds, p and basis, unless it is a user's circuit.
        base: the pretrained model that it came from; None for one trained from scratch.
        lora_rank: 0 if the folder holds all weights, and not an adapter for `base`.
        attention: one of `libraries.ATTENTIONS`, or None for Transformers' default.
    """

    format: int = FORMAT
    level: str
    surface: SurfaceSpec | None = None
    prompt_style: PromptStyle
    base: str | None = None
    lora_rank: int = 0
    load_in_4bit: bool = False
    attention: str | None = None


def write_manifest(folder: Path, manifest: Manifest, level: Level) -> None:
    """Call it once the weights are written: the manifest is what marks a folder as complete."""
    write_atomically(folder / CIRCUIT_FILE, f"{level.circuit}\n".encode())
    write_atomically(
        folder / MANIFEST_FILE, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    )


def read_manifest(folder: Path, name: str) -> tuple[Manifest, Level]:
    if not (folder / MANIFEST_FILE).is_file():
        raise InputError(
            f"{name} is not a trained policy: it has no {MANIFEST_FILE}. Give the --out folder of "
            "a finished `qecwitness train`, or a checkpoint-N folder inside it."
        )
    text = read_text_file(folder / MANIFEST_FILE)
    try:
        manifest = decode_versioned(text, Manifest, FORMAT, f"{name} has policy")
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{MANIFEST_FILE} of {name} is damaged: {error}. Restore it from a copy."
        ) from None
    check_attention(manifest.attention, f"{MANIFEST_FILE} of {name}")
    return manifest, Level(manifest.level, read_stim_file(folder / CIRCUIT_FILE), manifest.surface)
