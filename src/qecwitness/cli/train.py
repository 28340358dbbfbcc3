"""`qecwitness train sft` and `qecwitness train grpo`. Their defaults are in `train/recipes.py`."""

import inspect
import shlex
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from qecwitness.cli.eval import DEFAULT_LEVEL, LevelOption

command = typer.Typer(
    help="Train a language model to decode. Repeat a command to resume it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_MODEL = (
    "A Hugging Face causal model, or a trained policy, by id or folder. "
    "By default a small model is trained from scratch."
)
_PRESET = "qubit-medic: Qwen2.5-3B-Instruct, 4-bit, LoRA r=16, for a 14 GB GPU."
_TEACHER = "best (the default), optimal, pymatching or pymatching-correlated."
_WITNESSES = "A witness from `test`, or a folder of them, to rehearse. May be repeated."
_CURRICULUM = "Pass the easier named levels first (the default)."
_PROMPT_STYLE = "geometry (pretrained only), compact or parity."
_LORA_RANK = "16 for a pretrained model. 0 trains all weights."


def _options(
    out: Annotated[Path, Option(help="A new folder for the policy, checkpoints and logs.")],
    level: LevelOption = DEFAULT_LEVEL,
    model: Annotated[str | None, Option(help=_MODEL)] = None,
    preset: Annotated[str | None, Option(help=_PRESET)] = None,
    teacher: Annotated[str | None, Option(help=_TEACHER)] = None,
    generations: Annotated[int | None, Option(help="Completions of each prompt.")] = None,
    beta: Annotated[float | None, Option(help="The weight of the KL penalty.")] = None,
    temperature: Annotated[float | None, Option(help="For sampling completions.")] = None,
    steps: Annotated[int | None, Option(help="Optimizer steps. 0 saves it untrained.")] = None,
    batch_size: Annotated[int | None, Option(help="Examples or completions in a pass.")] = None,
    accumulate: Annotated[int | None, Option(help="Forward passes in one step.")] = None,
    learning_rate: Annotated[float | None, Option(help="The peak of the schedule.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the weights and the episodes.")] = None,
    witnesses: Annotated[list[Path] | None, Option(help=_WITNESSES)] = None,
    curriculum: Annotated[bool | None, Option(help=_CURRICULUM)] = None,
    prompt_style: Annotated[str | None, Option(help=_PROMPT_STYLE)] = None,
    lora_rank: Annotated[int | None, Option(help=_LORA_RANK)] = None,
    load_in_4bit: Annotated[bool | None, Option(help="Quantize the frozen base model.")] = None,
    attention: Annotated[str | None, Option(help="eager, sdpa, flash_attention_2, ...")] = None,
    width: Annotated[int | None, Option(help="The hidden size of a new small model.")] = None,
    layers: Annotated[int | None, Option(help="The layers of a new small model.")] = None,
    eval_episodes: Annotated[int | None, Option(help="Held-out episodes to monitor on.")] = None,
    url: Annotated[str | None, Option(help="Take episodes from this `qecwitness serve`.")] = None,
    wandb: Annotated[str | None, Option(help="Report to this Weights & Biases project.")] = None,
    threads: Annotated[
        int | None, Option(help="CPU threads: 1 per 64 of --width, else all.")
    ] = None,
) -> None:
    """The options of both stages. Only the signature is used."""


def _add_stage(stage: Any, summary: str, *, without: set[str]) -> None:
    @command.command(stage, help=summary)
    @wraps(_options)
    def run(**options: Any) -> None:
        from qecwitness.report.console import say
        from qecwitness.train import train

        given = {name: value for name, value in options.items() if value is not None}
        out = train(stage, **given).folder
        folder, level = shlex.quote(str(out)), shlex.quote(options["level"])
        say(
            f"The policy is in {out}. Next:\n"
            f"  qecwitness eval --policy {folder} --level {level}\n"
            f"  qecwitness test {folder}/circuit.stim --decoder {folder}"
        )

    parameters = inspect.signature(_options).parameters.values()
    vars(run)["__signature__"] = inspect.Signature([p for p in parameters if p.name not in without])


_add_stage(
    "sft",
    "Teach a model the answers of a reference decoder to fresh episodes.",
    without={"generations", "beta", "temperature"},
)
_add_stage(
    "grpo",
    "Improve a model on the environment's five rewards. Start from SFT, with --model DIR.",
    without={"teacher"},
)
