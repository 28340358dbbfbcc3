"""`qecwitness eval`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from qecwitness.cli.options import Json
from qecwitness.gym.options import PromptStyle

_POLICY = (
    "zeros, random, pymatching, pymatching-correlated, optimal, a decoder as `test` takes it, "
    "file.py:name of a function from a prompt to its answer, or the folder or Hub id of a "
    "trained policy or of any causal language model."
)
_EPISODES = (
    "How many to play. [default: 100,000; 1,000 for a model that was not trained here; "
    "all recorded shots]"
)
_VERSUS = "Also compare with this policy, or this file of predicted flips. May be repeated."
_EXACT = "Syndromes in the exact sum on a small level; 0 skips it."
_STYLE = "For a function or a model that was not trained here."
_TOKENS = "The longest reply of a model that was not trained here."

DEFAULT_LEVEL = "L2_target"
LEVELS = "L1_warmup, L2_target, L3_stretch, d=5,rounds=3,p=0.002,basis=X, or a .stim or .dem file."
_LEVEL = f"{LEVELS} [default: a trained policy's own, else {DEFAULT_LEVEL}]"
_FORMATS = "*.01, *.b8, *.dets, *.hits, *.ptb64 or *.r8"


def command(
    policy: Annotated[str, Option(help=_POLICY)] = "pymatching",
    level: Annotated[str | None, Option(help=_LEVEL)] = None,
    episodes: Annotated[int | None, Option(min=1, help=_EPISODES)] = None,
    detectors: Annotated[Path | None, Option(help=f"Score recorded events: {_FORMATS}.")] = None,
    observables: Annotated[Path | None, Option(help="Their true observable flips.")] = None,
    versus: Annotated[list[str] | None, Option(help=_VERSUS)] = None,
    seed: Annotated[int | None, Option(min=0, help="Makes the episodes repeatable.")] = None,
    url: Annotated[str | None, Option(help="Play against this server.")] = None,
    python: Annotated[str | None, Option(help="Run the decoders under this Python.")] = None,
    prompt_style: Annotated[PromptStyle, Option(help=_STYLE)] = "geometry",
    max_tokens: Annotated[int, Option(min=1, help=_TOKENS)] = 128,
    exact_syndromes: Annotated[int | None, Option(min=0, help=_EXACT)] = None,
    out: Annotated[Path | None, Option(help="Write JSON and plots to this folder.")] = None,
    json: Json = False,
) -> None:
    """Measure a policy or decoder on natural episodes, or on recorded shots."""
    from qecwitness.errors import InputError, UnsupportedModelError
    from qecwitness.gym import DecoderClient, Policy, load_level, open_policy, summary
    from qecwitness.gym.evaluation import evaluate
    from qecwitness.gym.policies import BASELINES, PromptPolicy
    from qecwitness.gym.recorded import FORMATS, read_flips, read_recorded
    from qecwitness.model.faults import Packed
    from qecwitness.policy.loading import is_policy, load_any
    from qecwitness.report.console import say

    def as_model(name: str) -> Policy | None:
        is_model = name not in BASELINES and is_policy(name)
        return load_any(name, prompt_style, max_tokens) if is_model else None

    def opened(name: str) -> Policy:
        return stack.enter_context(
            open_policy(name, loaded, seed=seed, python=python, prompt_style=prompt_style)
        )

    def rival(name: str) -> Policy | Packed | UnsupportedModelError:
        if Path(name).suffix.lower() in FORMATS and not Path(name).is_dir():
            if not (recorded and detectors):
                raise InputError(f"{name} holds predictions. Give --detectors and --observables.")
            return read_flips(loaded, name, len(recorded.events), detectors)
        try:
            player = as_model(name) or opened(name)
            if require_level := getattr(player, "require_level", None):
                require_level(loaded)
            return player
        except UnsupportedModelError as error:
            return error

    if out:
        summary.check_folder(out)
    with ExitStack() as stack:
        client = stack.enter_context(DecoderClient(url)) if url else None
        model = as_model(policy)
        chosen = getattr(model, "level", DEFAULT_LEVEL) if level is None else level
        loaded = client.level(chosen) if client else load_level(chosen)
        recorded = read_recorded(loaded, detectors, observables)
        untrained = isinstance(model, PromptPolicy)
        result = evaluate(
            model or opened(policy),
            loaded,
            episodes=episodes or (None if recorded else 1000 if untrained else 100_000),
            seed=seed,
            client=client,
            name=policy,
            exact_syndromes=exact_syndromes or 0 if untrained else exact_syndromes,
            recorded=recorded,
            versus={name: rival(name) for name in versus or ()},
        )
    say(summary.as_json(result) if json else summary.as_text(result))
    if out:
        summary.save(result, out)
