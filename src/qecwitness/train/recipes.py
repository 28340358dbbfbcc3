"""Every option of a run, and its default for each kind of model. This imports no NumPy."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from qecwitness.errors import InputError
from qecwitness.gym.options import TEACHERS, PromptStyle, require_one_of
from qecwitness.options import Help
from qecwitness.policy.libraries import check_attention

if TYPE_CHECKING:
    from qecwitness.gym.levels import Level
    from qecwitness.policy.manifest import Manifest

Stage = Literal["sft", "grpo"]
SMALL = "small"
"""What `model` is for a model trained from scratch."""

HEAD_SIZE = 32
"""The width of each attention head of the small model."""

_MODEL = (
    "A Hugging Face causal model, or a trained policy, by id or folder. "
    "By default a small model is trained from scratch."
)
_PRESET = "qubit-medic: Qwen2.5-3B-Instruct, 4-bit, LoRA r=16, for a 14 GB GPU."
_WITNESSES = "A witness from `test`, or a folder of them, to rehearse. May be repeated."


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that decides a run's result. The defaults are those of SFT on a new small model."""

    stage: Stage = "sft"
    model: Annotated[str, Help(_MODEL)] = SMALL
    teacher: Annotated[str, Help(f"One of {', '.join(TEACHERS)}.")] = "best"
    generations: Annotated[int, Help("Completions of each prompt.")] = 8
    beta: Annotated[float, Help("The weight of the KL penalty.")] = 0.02
    temperature: Annotated[float, Help("For sampling completions.")] = 1.0
    steps: Annotated[int, Help("Optimizer steps. 0 saves it untrained.")] = 8000
    batch_size: Annotated[int, Help("Examples or completions in a pass.")] = 192
    accumulate: Annotated[int, Help("Forward passes in one step.")] = 1
    learning_rate: Annotated[float, Help("The peak of the schedule.")] = 3e-3
    seed: Annotated[int, Help("Seeds the weights and the episodes.")] = 0
    curriculum: Annotated[bool, Help("Pass the easier named levels first.")] = True
    prompt_style: Annotated[PromptStyle, Help("geometry is for a pretrained model.")] = "compact"
    lora_rank: Annotated[int, Help("16 for a pretrained model. 0 trains all weights.")] = 0
    # Left open, so that the command has --no-load-in-4bit to override a preset with.
    load_in_4bit: Annotated[bool | None, Help("Quantize the frozen base model.")] = None
    attention: Annotated[str | None, Help("eager, sdpa, flash_attention_2, ...")] = "eager"
    width: Annotated[int, Help("The hidden size of a new small model.")] = 96
    layers: Annotated[int, Help("The layers of a new small model.")] = 3
    eval_episodes: Annotated[int, Help("Held-out episodes to monitor on.")] = 2000


@dataclass(frozen=True, kw_only=True)
class LaunchOptions:
    """The options that a run's folder does not record as they are given."""

    preset: Annotated[str | None, Help(_PRESET)] = None
    witnesses: Annotated[list[Path] | None, Help(_WITNESSES)] = None
    url: Annotated[str | None, Help("Take episodes from this `qecwitness serve`.")] = None
    wandb: Annotated[str | None, Help("Report to this Weights & Biases project.")] = None
    threads: Annotated[int | None, Help("CPU threads: 1 per 64 of --width, else all.")] = None


# Where the defaults differ from those of Recipe.
_Defaults = dict[Stage, dict[str, Any]]
NEW_SMALL: _Defaults = {"sft": {}, "grpo": {"steps": 300, "batch_size": 256, "learning_rate": 1e-3}}
_LARGE_LEVEL = {
    "steps": 24_000,
    "batch_size": 384,
    "width": 128,
    "layers": 4,
    # Left to work out the net parities itself, the model makes twice the errors in a given time.
    "prompt_style": "parity",
}
_TRAINED_SMALL: _Defaults = {
    "sft": {"steps": 1000, "learning_rate": 5e-4},
    "grpo": NEW_SMALL["grpo"] | {"learning_rate": 2e-4},
}
_PRETRAINED = {"prompt_style": "geometry", "attention": None, "lora_rank": 16, "eval_episodes": 32}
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
    if preset is not None:
        require_one_of(PRESETS, "preset", preset)
    given = {name: value for name, value in options.items() if value is not None}
    return {"model": SMALL} | (PRESETS[preset] if preset else {}) | given


def resolve(
    stage: Stage,
    level: "Level",
    start: "Manifest | None",
    given: dict[str, Any],
    kept: dict[str, Any],
) -> Recipe:
    """Fills in the defaults.

    Args:
        start: the manifest of `model`, if that is a trained policy.
        kept: the defaults that a run to be resumed began with, which a release may have changed.
    """
    require_one_of(NEW_SMALL, "stage", stage)
    defaults = asdict(Recipe(load_in_4bit=False))
    for name in given:
        require_one_of(defaults, "option", name)
    new = given["model"] == SMALL
    small = new or (start is not None and start.base is None)
    if new:
        large = _LARGE_LEVEL if stage == "sft" and not level.has_optimum else {}
        defaults |= NEW_SMALL[stage] | large
    elif small:
        defaults |= _TRAINED_SMALL[stage]
    else:
        defaults |= _PRETRAINED | _PRETRAINED_STAGES[stage]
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
    require_one_of(TEACHERS, "teacher", recipe.teacher)
    check_attention(recipe.attention, "The run")
    completions = recipe.batch_size * recipe.accumulate
    if recipe.stage == "grpo" and completions % recipe.generations:
        raise InputError(
            f"A step has batch_size * accumulate = {completions} completions, which is not a "
            f"whole number of groups of generations={recipe.generations}. Change one of them."
        )
