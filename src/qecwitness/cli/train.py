"""`qecwitness train sft` and `qecwitness train grpo`"""

import shlex
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from qecwitness.cli.eval import DEFAULT_LEVEL, LEVELS
from qecwitness.cli.options import with_options
from qecwitness.train.recipes import NEW_SMALL, LaunchOptions, Recipe, Stage

command = typer.Typer(
    help="Train a language model to decode. Repeat a command to resume it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_DEFAULTS = (
    "The defaults shown are for a new GPT-2 on a small level. docs/training.md has the others."
)


def _add_stage(stage: Stage, summary: str, *, without: set[str]) -> None:
    settings = {"default_map": NEW_SMALL[stage]}

    def offered(declared: Any) -> list[str]:
        return [field.name for field in fields(declared) if field.name not in without]

    @command.command(stage, help=summary, epilog=_DEFAULTS, context_settings=settings)
    @with_options(LaunchOptions, *offered(LaunchOptions))
    @with_options(Recipe, *offered(Recipe))
    def run(
        context: typer.Context,
        out: Annotated[Path, Option(help="A new folder for the policy, checkpoints and logs.")],
        level: Annotated[str, Option(help=LEVELS)] = DEFAULT_LEVEL,
        **options: Any,
    ) -> None:
        from qecwitness.report.console import say
        from qecwitness.train import train

        # A default must not count as given: it yields to a preset, a model or an earlier run.
        sources: dict[str, Any] = {name: context.get_parameter_source(name) for name in options}
        given = {name: options[name] for name in options if sources[name].name == "COMMANDLINE"}
        out, trained, _ = train(stage, level, out, **given)
        folder = shlex.quote(str(out))
        say(
            f"The policy is in {out}. Next:\n"
            f"  qecwitness eval --policy {folder}\n"
            f"  qecwitness test {folder}/circuit{trained.suffix} --decoder {folder}"
        )


_add_stage(
    "sft",
    "Teach a model the answers to fresh simulated shots, and then to recorded ones.",
    without={"generations", "beta", "temperature"},
)
_add_stage(
    "grpo",
    "Improve a model on the environment's rewards. Start from SFT, with --model DIR.",
    without={"teacher", "detectors", "observables", "recorded_steps"},
)
