"""Every setting of a run, and the defaults for each kind of model."""

import math
from typing import Any, Literal

import msgspec

from qecwitness.errors import InputError, did_you_mean
from qecwitness.gym.levels import Level
from qecwitness.gym.policies import check_teacher
from qecwitness.gym.prompts import PromptStyle
from qecwitness.policy.manifest import Manifest, check_attention

Stage = Literal["sft", "grpo"]
SMALL = "small"
"""What `model` is for a model trained from scratch."""

HEAD_SIZE = 32
"""The width of each attention head of the small model."""


class Recipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All that decides a run's result. docs/training.md explains each field."""

    stage: Stage
    model: str
    steps: int
    batch_size: int
    learning_rate: float
    prompt_style: PromptStyle
    eval_episodes: int
    accumulate: int = 1
    seed: int = 0
    curriculum: bool = True
    teacher: str = "best"
    width: int = 96
    layers: int = 3
    lora_rank: int = 0
    load_in_4bit: bool = False
    attention: str | None = None
    generations: int = 8
    beta: float = 0.02
    temperature: float = 1.0


_Defaults = dict[Stage, dict[str, Any]]

_SMALL = {"prompt_style": "compact", "attention": "eager", "eval_episodes": 2000}
_NEW_SMALL: _Defaults = {
    "sft": {"steps": 8000, "batch_size": 192, "learning_rate": 3e-3},
    "grpo": {"steps": 300, "batch_size": 256, "learning_rate": 1e-3},
}
_LARGE_LEVEL = {
    "steps": 24_000,
    "batch_size": 384,
    "width": 128,
    "layers": 4,
    # Left to work out the net parities itself, the model makes twice the errors in a given time.
    "prompt_style": "parity",
}
_TRAINED_SMALL: _Defaults = {
    "sft": {"steps": 1000, "batch_size": 192, "learning_rate": 5e-4},
    "grpo": {"steps": 300, "batch_size": 256, "learning_rate": 2e-4},
}
_PRETRAINED = {"prompt_style": "geometry", "lora_rank": 16, "eval_episodes": 32}
_PRETRAINED_STAGES: _Defaults = {
    "sft": {"steps": 500, "batch_size": 8, "learning_rate": 2e-4},
    "grpo": {"steps": 200, "batch_size": 8, "learning_rate": 2e-5, "generations": 4},
}

PRESETS: dict[str, dict[str, Any]] = {
    "qubit-medic": {
        "model": "Qwen/Qwen2.5-3B-Instruct",
        "load_in_4bit": True,
        "lora_rank": 16,
        "teacher": "pymatching",
        "prompt_style": "geometry",
        "batch_size": 4,
        "accumulate": 4,
        "eval_episodes": 200,
    },
}

_LEAST = {
    "steps": 0,
    "seed": 0,
    "lora_rank": 0,
    "beta": 0,
    "batch_size": 1,
    "accumulate": 1,
    "eval_episodes": 1,
    "layers": 1,
    "width": HEAD_SIZE,
    "generations": 2,
}


def with_preset(preset: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, over those of the preset."""
    if preset is not None and preset not in PRESETS:
        raise InputError(
            f"preset={preset!r} is unknown.{did_you_mean(preset, PRESETS)} "
            f"Use one of: {', '.join(PRESETS)}."
        )
    given = {name: value for name, value in options.items() if value is not None}
    return {"model": SMALL} | (PRESETS[preset] if preset else {}) | given


def resolve(
    stage: Stage, level: Level, start: Manifest | None, given: dict[str, Any], kept: dict[str, Any]
) -> Recipe:
    """Fills in the defaults.

    Args:
        start: the manifest of `model`, if that is a trained policy.
        kept: the defaults that a run to be resumed began with, which a release may have changed.
    """
    if stage not in _NEW_SMALL:
        raise InputError(f"stage={stage!r} is unknown. Use 'sft' or 'grpo'.")
    new = given["model"] == SMALL
    small = new or (start is not None and start.base is None)
    if new:
        large = _LARGE_LEVEL if stage == "sft" and not level.has_optimum else {}
        defaults = _SMALL | _NEW_SMALL[stage] | large
    elif small:
        defaults = _SMALL | _TRAINED_SMALL[stage]
    else:
        defaults = _PRETRAINED | _PRETRAINED_STAGES[stage]
    if start is not None:
        inherited = ("prompt_style", "lora_rank", "load_in_4bit", "attention")
        defaults |= {name: getattr(start, name) for name in inherited}
    defaults |= {name: kept[name] for name in defaults.keys() & kept.keys()}
    try:
        recipe = msgspec.convert(defaults | given | {"stage": stage}, Recipe)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad training option: {error}. See qecwitness train --help.") from None
    _check_ranges(recipe)
    if not new and given.keys() & {"width", "layers"}:
        raise InputError("--width and --layers size a new model. Leave them out with --model.")
    if small and (recipe.lora_rank or recipe.load_in_4bit or recipe.prompt_style == "geometry"):
        raise InputError(
            "The small model trains all its weights, on compact or parity prompts. For LoRA, 4-bit "
            "loading or geometry prompts, name a pretrained model with --model."
        )
    if start is not None and recipe.lora_rank != start.lora_rank:
        raise InputError(
            f"{recipe.model} has lora_rank={start.lora_rank}, which cannot change to "
            f"{recipe.lora_rank}. Leave --lora-rank out."
        )
    if recipe.load_in_4bit and not recipe.lora_rank:
        raise InputError("4-bit weights cannot be trained. Give a --lora-rank above 0.")
    return recipe


def _check_ranges(recipe: Recipe) -> None:
    for name, least in _LEAST.items():
        if not least <= (value := getattr(recipe, name)) < 1 << 32:
            raise InputError(f"{name}={value} is out of range. Give {least} or more, below 2^32.")
    for name in ("learning_rate", "temperature"):
        if not 0 < (value := getattr(recipe, name)) < math.inf:
            raise InputError(f"{name}={value} is out of range. Give a number above 0.")
    if recipe.width % HEAD_SIZE:
        raise InputError(f"width={recipe.width} cannot be split. Give a multiple of {HEAD_SIZE}.")
    check_teacher(recipe.teacher)
    check_attention(recipe.attention, "The run")
    completions = recipe.batch_size * recipe.accumulate
    if recipe.stage == "grpo" and completions % recipe.generations:
        raise InputError(
            f"A step has batch_size * accumulate = {completions} completions, which is not a "
            f"whole number of groups of generations={recipe.generations}. Change one of them."
        )
