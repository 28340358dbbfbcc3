"""`qecwitness eval`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from qecwitness.cli.options import Json

_POLICY = (
    "zeros, random, pymatching, pymatching-correlated, optimal, a decoder as `test` takes it, "
    "or a trained model's folder or Hub id."
)
_EXACT = "Syndromes in the exact sum on a small level; 0 skips it."

DEFAULT_LEVEL = "L2_target"
LevelOption = Annotated[
    str,
    Option(help="L1_warmup, L2_target, L3_stretch, d=5,rounds=3,p=0.002,basis=X, or a .stim file."),
]


def command(
    policy: Annotated[str, Option(help=_POLICY)] = "pymatching",
    level: LevelOption = DEFAULT_LEVEL,
    episodes: Annotated[int, Option(min=1, help="How many episodes to play.")] = 100_000,
    seed: Annotated[int | None, Option(min=0, help="Makes the episodes repeatable.")] = None,
    url: Annotated[str | None, Option(help="Play against this server.")] = None,
    python: Annotated[str | None, Option(help="Run the decoder under this Python.")] = None,
    exact_syndromes: Annotated[int | None, Option(min=0, help=_EXACT)] = None,
    out: Annotated[Path | None, Option(help="Write JSON and plots to this folder.")] = None,
    json: Json = False,
) -> None:
    """Measure a policy or decoder on the decoding environment's natural episodes."""
    from qecwitness.gym import DecoderClient, Policy, load_level, open_policy, summary
    from qecwitness.gym.evaluation import evaluate
    from qecwitness.gym.policies import BASELINES
    from qecwitness.policy import is_policy, load_policy
    from qecwitness.report.console import say

    if out:
        summary.check_folder(out)
    with ExitStack() as stack:
        client = stack.enter_context(DecoderClient(url)) if url else None
        loaded = client.level(level) if client else load_level(level)
        player: Policy
        if policy not in BASELINES and is_policy(policy):
            player = load_policy(policy)
        else:
            player = stack.enter_context(open_policy(policy, loaded, seed=seed, python=python))
        result = evaluate(
            player,
            loaded,
            episodes=episodes,
            seed=seed,
            client=client,
            name=policy,
            exact_syndromes=exact_syndromes,
        )
    say(summary.as_json(result) if json else summary.as_text(result))
    if out:
        summary.save(result, out)
