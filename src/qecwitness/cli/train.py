"""`qecwitness train sft` and `qecwitness train grpo`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

command = typer.Typer(
    help="Train a language model to decode. Repeat a command to resume it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_Out = Annotated[Path, Option(help="A new folder for the policy, its checkpoints and its logs.")]
_Level = Annotated[
    str,
    Option(help="L1_warmup, L2_target, L3_stretch, text like d=3,rounds=2,p=0.002, or FILE.stim."),
]
_Model = Annotated[
    str | None,
    Option(
        help="A Hugging Face causal model, or a trained policy, by id or folder. "
        "By default a small model is trained from scratch."
    ),
]
_Preset = Annotated[
    str | None, Option(help="qubit-medic: Qwen2.5-3B-Instruct, 4-bit, LoRA r=16, for a 14 GB GPU.")
]
_Steps = Annotated[int | None, Option(help="Optimizer steps. 0 saves the untrained policy.")]
_BatchSize = Annotated[int | None, Option(help="Examples or completions in one forward pass.")]
_Accumulate = Annotated[int | None, Option(help="Forward passes in one step.")]
_LearningRate = Annotated[float | None, Option(help="The peak of the schedule.")]
_Seed = Annotated[int, Option(help="Seeds the weights and the episodes.")]
_Witnesses = Annotated[
    list[Path] | None,
    Option(help="A witness from `test`, or a folder of them, to rehearse. May be repeated."),
]
_Curriculum = Annotated[
    bool, Option("--curriculum/--no-curriculum", help="Pass the easier named levels first.")
]
_PromptStyle = Annotated[str | None, Option(help="geometry (pretrained only), compact or parity.")]
_LoraRank = Annotated[int | None, Option(help="16 for a pretrained model. 0 trains all weights.")]
_FourBit = Annotated[
    bool | None, Option("--load-in-4bit/--no-load-in-4bit", help="Quantize the frozen base model.")
]
_Attention = Annotated[str | None, Option(help="eager, sdpa, flash_attention_2, ...")]
_Width = Annotated[int | None, Option(help="The hidden size of a new small model.")]
_Layers = Annotated[int | None, Option(help="The layers of a new small model.")]
_EvalEpisodes = Annotated[int | None, Option(help="Held-out episodes to monitor the run on.")]
_Url = Annotated[str | None, Option(help="Take episodes from this `qecwitness serve`.")]
_Wandb = Annotated[str | None, Option(help="Also report to this Weights & Biases project.")]
_Threads = Annotated[int | None, Option(help="CPU threads: 1 per 64 of --width, else all.")]


@command.command()
def sft(
    out: _Out,
    level: _Level = "L2_target",
    model: _Model = None,
    preset: _Preset = None,
    teacher: Annotated[
        str | None, Option(help="best (the default), optimal, pymatching or pymatching-correlated.")
    ] = None,
    steps: _Steps = None,
    batch_size: _BatchSize = None,
    accumulate: _Accumulate = None,
    learning_rate: _LearningRate = None,
    seed: _Seed = 0,
    witnesses: _Witnesses = None,
    curriculum: _Curriculum = True,
    prompt_style: _PromptStyle = None,
    lora_rank: _LoraRank = None,
    load_in_4bit: _FourBit = None,
    attention: _Attention = None,
    width: _Width = None,
    layers: _Layers = None,
    eval_episodes: _EvalEpisodes = None,
    url: _Url = None,
    wandb: _Wandb = None,
    threads: _Threads = None,
) -> None:
    """Teach a model the answers of a reference decoder to fresh episodes."""
    _train("sft", locals())


@command.command()
def grpo(
    out: _Out,
    level: _Level = "L2_target",
    model: _Model = None,
    preset: _Preset = None,
    generations: Annotated[int | None, Option(help="Completions of each prompt.")] = None,
    beta: Annotated[float | None, Option(help="The weight of the KL penalty.")] = None,
    temperature: Annotated[float | None, Option(help="For sampling completions.")] = None,
    steps: _Steps = None,
    batch_size: _BatchSize = None,
    accumulate: _Accumulate = None,
    learning_rate: _LearningRate = None,
    seed: _Seed = 0,
    witnesses: _Witnesses = None,
    curriculum: _Curriculum = True,
    prompt_style: _PromptStyle = None,
    lora_rank: _LoraRank = None,
    load_in_4bit: _FourBit = None,
    attention: _Attention = None,
    width: _Width = None,
    layers: _Layers = None,
    eval_episodes: _EvalEpisodes = None,
    url: _Url = None,
    wandb: _Wandb = None,
    threads: _Threads = None,
) -> None:
    """Improve a model on the environment's five rewards. Start from SFT, with --model DIR."""
    _train("grpo", locals())


def _train(stage: Any, options: dict[str, Any]) -> None:
    from qecwitness.train import train

    options["witnesses"] = options["witnesses"] or ()
    outcome = train(stage, **options)
    folder, level = shlex.quote(str(outcome.folder)), shlex.quote(options["level"])
    print(
        f"The policy is in {outcome.folder}. Next:\n"
        f"  qecwitness eval --policy {folder} --level {level}\n"
        f"  qecwitness test {folder}/circuit.stim --decoder {folder}"
    )
