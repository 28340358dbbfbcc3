"""Measures a policy on the natural distribution, beside PyMatching and the exact optimum."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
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
from qecwitness.gym.messages import MAX_BATCH, MAX_BATCH_BITS
from qecwitness.gym.policies import DecoderPolicy, Policy, RandomPolicy, teacher
from qecwitness.gym.rewards import WEIGHTS, Score
from qecwitness.gym.sampling import Sampler, score_shots
from qecwitness.model.faults import Packed
from qecwitness.reference.optimal import as_indices

EXACT_SYNDROMES = 200_000  # at L2, the syndromes after these hardly move the bounds
_LOCAL_BATCH_BITS = 1 << 21  # bounds the memory of a batch's texts and scores
_NUMBERS = ("reward", *WEIGHTS)

# Events, the policy's scores, and where the rival was right, which is empty if there is none.
_Played = tuple[Packed, list[Score], NDArray[np.bool_]]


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
        versus: without correlated PyMatching on a circuit that it refuses.
    """

    policy: str
    level: str
    seed: int | None
    seconds: float
    nontrivial: EpisodeMeans | None
    versus: dict[str, Comparison]
    optimum: OptimumGap | None
    format: int = 1


def evaluate(
    policy: Policy,
    level: LevelLike,
    *,
    episodes: int,
    seed: int | None = None,
    client: DecoderClient | None = None,
    name: str = "policy",
    exact_syndromes: int | None = None,
) -> PolicyEvaluation:
    """Scores the text that a policy gives for fresh episodes.

    Args:
        client: plays the episodes through this client, which may be of a server.
        exact_syndromes: the size of the exact sum on a small level; 0 leaves it out. By default
            200,000, but no more than `episodes` for a policy that is no baseline and may be slow.
    """
    if episodes < 1:
        raise InputError(f"episodes={episodes} would measure nothing. Ask for 1 or more.")
    started = time.monotonic()
    level = client.level(level) if client else load_level(level)
    sampler, seeds = Sampler(level, "natural", seed), np.random.default_rng(seed)
    try:
        correlated = teacher(level, "pymatching-correlated")
    except UnsupportedModelError:
        correlated = None
    size = _LOCAL_BATCH_BITS // level.num_detectors
    if client:  # a step holds two answers to each episode, and their texts may be long
        size = min(MAX_BATCH_BITS // 2 // level.num_detectors, MAX_BATCH // 4)

    totals = np.zeros((2, 1 + len(_NUMBERS)))
    pairs: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros(4, int))
    for start in range(0, episodes, size):
        count = min(size, episodes - start)
        if client:
            batch_seed = None if seed is None else int(seeds.integers(1 << 62))
            events, scores, rival_right = _play_served(
                client, level, count, batch_seed, policy, correlated
            )
        else:
            events, scores, rival_right = _play(sampler, count, policy, correlated)
        numbers = np.array(list(map(attrgetter(*_NUMBERS, "pymatching_correct"), scores)))
        for row, chosen in enumerate([numbers, numbers[events.any(axis=1)]]):
            totals[row] += len(chosen), *chosen[:, :-1].sum(axis=0)
        right = numbers[:, _NUMBERS.index("logical_correction")].astype(int)
        for rival, other in [
            ("pymatching", numbers[:, -1]),
            ("pymatching-correlated", rival_right),
        ]:
            if len(other):
                pairs[rival] += np.bincount(2 * right + other.astype(int), minlength=4)

    if isinstance(policy, RandomPolicy):
        exact_syndromes = 0  # one answer to a syndrome says nothing of the next
    elif exact_syndromes is None:
        quick = getattr(policy, "baseline", False)
        exact_syndromes = EXACT_SYNDROMES if quick else min(episodes, EXACT_SYNDROMES)
    exact = exact_syndromes and level.has_optimum
    return PolicyEvaluation(
        **asdict(_means(totals[0])),
        policy=as_unicode(name),
        level=level.name,
        seed=seed,
        nontrivial=_means(totals[1]) if totals[1, 0] else None,
        versus={rival: _comparison(table.tolist()) for rival, table in pairs.items()},
        optimum=_optimum_gap(policy, level, exact_syndromes) if exact else None,
        seconds=round(time.monotonic() - started, 3),
    )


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


def _play(sampler: Sampler, count: int, policy: Policy, rival: DecoderPolicy | None) -> _Played:
    level, shots = sampler.level, sampler.take(count)
    scores = score_shots(level, shots, policy.answer(level, shots.events))
    right = (rival.predict(shots.events) == shots.flips).all(axis=1) if rival else np.zeros(0, bool)
    return shots.events, scores, right


def _play_served(
    client: DecoderClient,
    level: Level,
    count: int,
    seed: int | None,
    policy: Policy,
    rival: Policy | None,
) -> _Played:
    """Only the environment knows the outcomes, so the rival answers in the same step."""
    seen = client.reset_batch(
        count, level, prompt_style="compact", distribution="natural", seed=seed
    )
    events = level.pack([observation.syndrome for observation in seen])
    players = [policy, rival] if rival else [policy]
    texts = [text for player in players for text in player.answer(level, events)]
    scores = client.step_batch([each.episode_id for each in seen] * len(players), texts)
    return events, scores[:count], np.array([s.logical_correction == 1 for s in scores[count:]])


def _interval(errors: int, episodes: int) -> tuple[float, float]:
    low, high = scipy.stats.binomtest(errors, episodes).proportion_ci()
    return float(low), float(high)


def _means(totals: NDArray[np.float64]) -> EpisodeMeans:
    episodes = int(totals[0])
    means = dict(zip(_NUMBERS, (totals[1:] / episodes).round(12).tolist(), strict=True))
    errors = episodes - int(totals[1 + _NUMBERS.index("logical_correction")])
    reward = means.pop("reward")
    return EpisodeMeans(
        episodes, errors, errors / episodes, _interval(errors, episodes), reward, means
    )


def _comparison(table: Sequence[int]) -> Comparison:
    both_wrong, lost, won, _ = table
    errors, episodes = both_wrong + won, sum(table)
    p_value = float(scipy.stats.binomtest(won, won + lost).pvalue) if won + lost else 1.0
    return Comparison(errors / episodes, _interval(errors, episodes), won, lost, p_value)
