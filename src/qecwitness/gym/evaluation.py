"""Measures a policy on natural or recorded shots, beside rivals and the exact optimum."""

import math
import time
from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np
import scipy.stats
from msgspec import Struct
from msgspec.structs import asdict
from numpy.typing import NDArray

from qecwitness.errors import InputError, UnsupportedModelError
from qecwitness.gym.client import DecoderClient
from qecwitness.gym.keys import as_unicode
from qecwitness.gym.levels import Level, LevelLike, load_level
from qecwitness.gym.match import Match
from qecwitness.gym.policies import Policy, RandomPolicy, teacher
from qecwitness.gym.recorded import Recorded
from qecwitness.model.faults import Packed
from qecwitness.reference.optimal import as_indices

EXACT_SYNDROMES = 200_000  # at L2, the syndromes after these hardly move the bounds
_MATCHERS = ("pymatching", "pymatching-correlated")


class EpisodeMeans(Struct):
    """Means over some episodes. `interval` is the 95% Clopper-Pearson interval of the rate.

    An answer that cannot be parsed is a logical error.
    """

    episodes: int
    logical_errors: int
    logical_error_rate: float
    interval: tuple[float, float]
    mean_reward: float
    channels: dict[str, float]


class Comparison(Struct):
    """The same shots given to a rival. `p_value` is McNemar's exact two-sided test."""

    logical_error_rate: float
    interval: tuple[float, float]
    won: int
    lost: int
    p_value: float
    seconds_per_shot: float | None = None


class OptimumGap(Struct):
    """How far the policy is from the best possible, without sampling noise.

    Attributes:
        logical_error_rate: the optimum's.
        syndromes: how many of the likeliest syndromes the policy answered for the exact sum.
        policy_error_rate: bounds on the policy's rate, from best and worst answers to the rest.
        ratio: those bounds over the optimum's rate.
    """

    logical_error_rate: float
    syndromes: int
    policy_error_rate: tuple[float, float]
    ratio: tuple[float, float]


class PolicyEvaluation(EpisodeMeans):
    """What `eval --json` prints.

    Attributes:
        nontrivial: over the episodes with a detection event; None if there were none.
        versus: each rival that takes the level. `declined` has the others, with their reasons.
        seconds_per_shot: the policy's time over all shots, repeated syndromes included.
        unread: one of the answers that could not be parsed, if there were any.
        recorded: the shots came from files, and not from the simulator.
        trained_on: the policy learned from these very shots, so its rate is too good.
    """

    policy: str
    level: str
    seed: int | None
    seconds: float
    nontrivial: EpisodeMeans | None
    versus: dict[str, Comparison]
    optimum: OptimumGap | None
    declined: dict[str, str] = {}
    seconds_per_shot: float = 0.0
    unread: str | None = None
    recorded: bool = False
    trained_on: bool = False
    format: int = 1


def evaluate(
    policy: Policy,
    level: LevelLike,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    client: DecoderClient | None = None,
    name: str = "policy",
    exact_syndromes: int | None = None,
    recorded: Recorded | None = None,
    versus: Mapping[str, Policy | Packed | UnsupportedModelError] | None = None,
) -> PolicyEvaluation:
    """Scores the text that a policy gives for fresh episodes, or for recorded shots.

    Args:
        episodes: of recorded shots, the first so many; all by default.
        client: plays the episodes through this client, which may be of a server.
        exact_syndromes: the size of the exact sum on a small level; 0 leaves it out. By default
            200,000, but no more than `episodes` for a policy that is no baseline and may be slow.
        versus: more rivals: policies, predicted flips of the recorded shots, or their refusals.
    """
    if recorded:
        held = len(recorded.events)
        episodes = held if episodes is None else min(episodes, held)
    if episodes is None or episodes < 1:
        raise InputError(f"episodes={episodes} would measure nothing. Ask for 1 or more.")
    started = time.monotonic()
    level = client.level(level) if client else load_level(level)
    rivals, declined = _rivals(level, versus or {})
    match = Match(level, policy, rivals)
    if recorded:
        batches = match.on_recorded(recorded, episodes)
    else:
        batches = match.served(client, episodes, seed) if client else match.fresh(episodes, seed)

    names = ("reward", *level.scorer.weights)
    totals, pairs = np.zeros((2, 1 + len(names))), np.zeros((len(rivals), 4), int)
    for events, scores, rivals_right in batches:
        numbers = np.array(list(map(attrgetter(*names), scores)))
        for row, chosen in enumerate([numbers, numbers[events.any(axis=1)]]):
            totals[row] += len(chosen), *chosen.sum(axis=0)
        right = numbers[:, names.index("logical_correction")].astype(int)
        for table, other in zip(pairs, rivals_right, strict=True):
            table += np.bincount(2 * right + other, minlength=4)
    spent = {player: seconds / episodes for player, seconds in match.seconds.items()}

    # One random answer says nothing of the next, and a model's optimum nothing of a device's.
    if isinstance(policy, RandomPolicy) or recorded:
        exact_syndromes = 0
    elif exact_syndromes is None:
        quick = getattr(policy, "baseline", False)
        exact_syndromes = EXACT_SYNDROMES if quick else min(episodes, EXACT_SYNDROMES)
    exact = exact_syndromes and level.has_optimum
    return PolicyEvaluation(
        **asdict(_means(names, totals[0])),
        policy=as_unicode(name),
        level=level.name,
        seed=seed,
        nontrivial=_means(names, totals[1]) if totals[1, 0] else None,
        versus={
            as_unicode(rival): _comparison(table, spent.get(rival))
            for rival, table in zip(rivals, pairs.tolist(), strict=True)
        },
        optimum=_optimum_gap(match.policy, level, exact_syndromes) if exact else None,
        declined=declined,
        seconds_per_shot=spent[None],
        unread=match.unread,
        recorded=recorded is not None,
        trained_on=recorded is not None and recorded.digest in getattr(policy, "learned_from", ()),
        seconds=round(time.monotonic() - started, 3),
    )


def _rivals(
    level: Level, given: Mapping[str, Policy | Packed | UnsupportedModelError]
) -> tuple[dict[str, Policy | Packed], dict[str, str]]:
    offered: dict[str, Policy | Packed | UnsupportedModelError] = {}
    for name in _MATCHERS:
        try:
            offered[name] = teacher(level, name)
        except UnsupportedModelError as error:
            offered[name] = error
    offered |= given
    rivals = {n: each for n, each in offered.items() if not isinstance(each, UnsupportedModelError)}
    return rivals, {as_unicode(n): str(each) for n, each in offered.items() if n not in rivals}


def _optimum_gap(policy: Policy, level: Level, syndromes: int) -> OptimumGap:
    if syndromes < 1:
        raise InputError(f"syndromes={syndromes} would measure nothing. Ask for 1 or more.")
    optimum = level.optimum
    events = optimum.likeliest(syndromes)
    flips, parsed = level.read_answers(events, policy.answer(level, events))
    joint = optimum.joint(events)
    right = joint[np.arange(len(events)), as_indices(flips)] * parsed
    low = optimum.error_rate + float((joint.max(axis=1) - right).sum())
    high = max(low, 1 - float(right.sum()))
    best = optimum.error_rate or math.nan
    return OptimumGap(optimum.error_rate, len(events), (low, high), (low / best, high / best))


def _interval(errors: int, episodes: int) -> tuple[float, float]:
    low, high = scipy.stats.binomtest(errors, episodes).proportion_ci()
    return float(low), float(high)


def _means(names: Sequence[str], totals: NDArray[np.float64]) -> EpisodeMeans:
    episodes = int(totals[0])
    means = dict(zip(names, (totals[1:] / episodes).round(12).tolist(), strict=True))
    errors = episodes - int(totals[1 + names.index("logical_correction")])
    reward = means.pop("reward")
    return EpisodeMeans(
        episodes, errors, errors / episodes, _interval(errors, episodes), reward, means
    )


def _comparison(table: Sequence[int], seconds_per_shot: float | None) -> Comparison:
    both_wrong, lost, won, _ = table
    errors, episodes = both_wrong + won, sum(table)
    p_value = float(scipy.stats.binomtest(won, won + lost).pvalue) if won + lost else 1.0
    return Comparison(
        errors / episodes, _interval(errors, episodes), won, lost, p_value, seconds_per_shot
    )
