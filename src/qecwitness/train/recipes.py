"""Every option of a run, and its default for each kind of model. This imports no NumPy."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from qecwitness.errors import InputError
from qecwitness.gym.options import TEACHERS, PromptStyle, require_one_of
from qecwitness.options import Help
from qecwitness.policy.libraries import Architecture, check_attention

if TYPE_CHECKING:
    from qecwitness.gym.levels import Level
    from qecwitness.policy.manifest import Manifest

Stage = Literal["sft", "grpo"]
SMALL = "small"
"""What `model` is for a model trained from scratch."""

OUTCOME = "outcome"
"""What `teacher` is when each shot is labelled with what really happened."""
_TEACHERS = (*TEACHERS, OUTCOME)

SHARDS = 2
"""Parts of a recurrent model's batch, each for a thread. Any threads give the same weights."""

HEAD_SIZE = 32
"""The width of each attention head of the small model."""

_MODEL = (
    "A Hugging Face causal model, or a trained policy, by id or folder. "
    "By default a small model is trained from scratch."
)
_ARCHITECTURE = "Of a new small model: recurrent on a large level or with recorded shots."
_RECORDED_STEPS = "The most steps on recorded shots, after --steps. [default: 600]"
_PRESET = "qubit-medic: Qwen2.5-3B-Instruct, 4-bit, LoRA r=16, for a 14 GB GPU."
_WITNESSES = "A witness from `test`, or a folder of them, to rehearse. May be repeated."


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that decides a run's result. The defaults are those of SFT on a new small model."""

    stage: Stage = "sft"
    model: Annotated[str, Help(_MODEL)] = SMALL
    architecture: Annotated[Architecture, Help(_ARCHITECTURE)] = "gpt2"
    teacher: Annotated[str, Help(f"One of {', '.join(_TEACHERS)}.")] = "best"
    generations: Annotated[int, Help("Completions of each prompt.")] = 8
    beta: Annotated[float, Help("The weight of the KL penalty.")] = 0.02
    temperature: Annotated[float, Help("For sampling completions.")] = 1.0
    steps: Annotated[int, Help("Optimizer steps. 0 saves it untrained.")] = 8000
    recorded_steps: Annotated[int | None, Help(_RECORDED_STEPS)] = None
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

    @property
    def total_steps(self) -> int:
        return self.steps + (self.recorded_steps or 0)

    @property
    def is_new(self) -> bool:
        return self.model == SMALL


@dataclass(frozen=True, kw_only=True)
class LaunchOptions:
    """The options that a run's folder does not record as they are given."""

    preset: Annotated[str | None, Help(_PRESET)] = None
    witnesses: Annotated[list[Path] | None, Help(_WITNESSES)] = None
    detectors: Annotated[Path | None, Help("Then learn from these recorded events.")] = None
    observables: Annotated[Path | None, Help("Their true observable flips.")] = None
    url: Annotated[str | None, Help("Take episodes from this `qecwitness serve`.")] = None
    wandb: Annotated[str | None, Help("Report to this Weights & Biases project.")] = None
    threads: Annotated[
        int | None, Help("CPU threads: for GPT-2, 1 per 64 of --width, else all.")
    ] = None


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
_RECURRENT = {"batch_size": 1024, "learning_rate": 1e-2}
_TRAINED_RECURRENT = {"batch_size": 1024, "learning_rate": 5e-4}
# Multiplications in the forward passes of a default run, which two cores do in 15 to 25 minutes.
_RECURRENT_WORK = 1.8e13
_MOST_RECURRENT_STEPS = 8000  # a small code has learned nearly all it can by then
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
    "recorded_steps": 0,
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
    recorded: bool = False,
) -> Recipe:
    """Fills in the defaults.

    Args:
        start: the manifest of `model`, if that is a trained policy.
        kept: the defaults that a run to be resumed began with, which a release may have changed.
    """
    require_one_of(NEW_SMALL, "stage", stage)
    defaults = asdict(Recipe(load_in_4bit=False, recorded_steps=600 * recorded))
    for name in given:
        require_one_of(defaults, "option", name)
    new = given["model"] == SMALL
    small = new or (start is not None and start.base is None)
    large = stage == "sft" and not level.has_optimum
    if new and (large or recorded):
        defaults["architecture"] = "recurrent"
    architecture = start.architecture if start else (defaults | kept | given)["architecture"]
    recurrent = small and architecture == "recurrent"
    if new and recurrent and stage == "sft":
        defaults |= _recurrent_defaults(level)
    elif new:
        defaults |= NEW_SMALL[stage] | (_LARGE_LEVEL if large else {})
    elif small:
        defaults |= _TRAINED_SMALL[stage] | (
            _TRAINED_RECURRENT if recurrent and stage == "sft" else {}
        )
    else:
        defaults |= _PRETRAINED | _PRETRAINED_STAGES[stage]
    if start is not None:
        inherited = ("prompt_style", "lora_rank", "load_in_4bit", "attention", "architecture")
        defaults |= {name: getattr(start, name) for name in inherited}
    # Other shots than before make another run, which its folder refuses with the cause.
    same = kept.keys() - ({"recorded_steps"} if recorded != bool(kept.get("recorded")) else set())
    defaults |= {name: kept[name] for name in defaults.keys() & same}
    try:
        recipe = msgspec.convert(defaults | given | {"stage": stage}, Recipe)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad training option: {error}. See qecwitness train --help.") from None
    _check_ranges(recipe)
    if not new and given.keys() & {"width", "layers", "architecture"}:
        raise InputError(
            "--width, --layers and --architecture shape a new model. Leave them out with --model."
        )
    if recorded and stage != "sft":
        raise InputError("GRPO plays fresh episodes. Learn from recorded shots with train sft.")
    if recorded != bool(recipe.recorded_steps):
        raise InputError("--recorded-steps above 0 and recorded shots go together. Give both.")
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


def _recurrent_defaults(level: "Level") -> dict[str, Any]:
    from qecwitness.train.layout import layout_of

    layout = layout_of(level)
    width, layers = (96, 2) if layout.num_places <= 12 else (160, 3)
    # For each round and unit: the layers, the inputs and errors, and work that is no product.
    work = layout.num_rounds * width * ((3 * layers + 1) * width + 9 * layout.num_places + 400)
    steps = min(_RECURRENT_WORK / (work * _RECURRENT["batch_size"]), _MOST_RECURRENT_STEPS)
    return _RECURRENT | {
        "width": width,
        "layers": layers,
        "steps": max(1, int(float(f"{steps:.2g}"))),
    }


def _check_ranges(recipe: Recipe) -> None:
    for name, least in _LEAST.items():
        if not least <= (value := getattr(recipe, name)) < 1 << 32:
            raise InputError(f"{name}={value} is out of range. Give {least} or more, below 2^32.")
    for name in ("learning_rate", "temperature"):
        if not 0 < (value := getattr(recipe, name)) < math.inf:
            raise InputError(f"{name}={value} is out of range. Give a number above 0.")
    if recipe.width % HEAD_SIZE:
        raise InputError(f"width={recipe.width} cannot be split. Give a multiple of {HEAD_SIZE}.")
    require_one_of(_TEACHERS, "teacher", recipe.teacher)
    check_attention(recipe.attention, "The run")
    completions = recipe.batch_size * recipe.accumulate
    if recipe.stage == "grpo" and completions % recipe.generations:
        raise InputError(
            f"A step has batch_size * accumulate = {completions} completions, which is not a "
            f"whole number of groups of generations={recipe.generations}. Change one of them."
        )
