"""The strategies of a default run."""

from typing import TYPE_CHECKING

from qecwitness.decoders.strategies.erasures import Erasures
from qecwitness.decoders.strategies.large_batch import LargeBatch
from qecwitness.decoders.strategies.second_opinions import SecondOpinions
from qecwitness.search.strategies.bursts import Bursts
from qecwitness.search.strategies.clusters import Clusters
from qecwitness.search.strategies.exhaustive import Exhaustive
from qecwitness.search.strategies.logicals import LogicalParts
from qecwitness.search.strategies.near_misses import NearMisses
from qecwitness.search.strategies.sampled import Sampled
from qecwitness.search.units import Strategy

if TYPE_CHECKING:
    from qecwitness.decoders.subject import DecoderSubject

_NOISE_SCALES = (1, 10, 30)  # what users run, near threshold, and far past it


def decoder_strategies(subject: "DecoderSubject") -> list[Strategy]:
    model, margin = subject.model, subject.verdict.margin
    weight = max(1, min(subject.promise, model.num_atoms))
    exhaustive = Exhaustive(model.num_atoms, subject.promise)

    def overtaken() -> bool:
        return exhaustive.exhausted or (exhaustive.completed_weight or 0) > weight

    aimed: list[Strategy] = [Clusters(weight), NearMisses(weight)]
    erasures: list[Strategy] = []
    if subject.stim_target.differences is None:
        aimed.insert(0, LogicalParts(subject.sector, weight, margin))
    elif subject.logical_model.num_atoms:
        weights = sorted({weight, subject.erasures} - {0})
        erasures = [Erasures(subject.sector, most, margin) for most in weights]
    return [
        exhaustive,
        # Single atoms go first, since they are quickest.
        *(each.between(lambda: exhaustive.past_the_empty_fault, overtaken) for each in aimed),
        *erasures,
        Bursts(weight).between(lambda: exhaustive.past_the_empty_fault, overtaken),
        *(Sampled(model, scale, weight) for scale in _NOISE_SCALES),
        SecondOpinions(subject),
        LargeBatch(model, subject.largest_unit),
    ]
