"""The references and the verdict, against brute force over every fault."""

import itertools
import math

import numpy as np
import pytest
import stim
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from models import as_int, brute_force, merged_errors, small_models

from qecwitness.model.faults import stack_faults
from qecwitness.model.target import Target
from qecwitness.reference.exact import ExactClasses
from qecwitness.reference.likeliest import Effort, Likeliest, Undecided
from qecwitness.reference.verdict import Verdict

any_model = small_models() | small_models(widest=2)


def light_faults(model):
    atoms = range(model.num_atoms)
    for fault in [(), *itertools.combinations(atoms, 1), *itertools.combinations(atoms, 2)]:
        faults = stack_faults([fault])
        yield fault, model.syndromes(faults)[0], as_int(model.flips(faults)[0])


def by_class(table, syndrome, which):
    return [table.get((as_int(syndrome), flips), (0, 0))[which] for flips in range(4)]


@given(any_model)
def test_exact_class_probabilities(dem):
    model, table = Target("model", dem).model, brute_force(dem)
    exact = ExactClasses(model)
    for _, syndrome, _ in light_faults(model):
        assert exact(syndrome) == pytest.approx(by_class(table, syndrome, 0), rel=1e-9, abs=1e-30)


@settings(max_examples=40)
@given(any_model)
def test_likeliest_explanations_and_their_bounds(dem):
    target, table = Target("model", dem), brute_force(dem)
    likeliest = Likeliest(target.model, target.decomposition)
    top = max(best for _, best in table.values())
    for _, syndrome, _ in light_faults(target.model):
        costs = [math.log(top / p) if p else math.inf for p in by_class(table, syndrome, 1)]
        leaders = likeliest.leaders(syndrome, margin=100, effort=Effort(1e6))
        expected = [cost for cost in sorted(costs)[:2] if cost < math.inf]
        assert [leader.cost for leader in leaders] == pytest.approx(expected, abs=1e-6)
        for flips, observable in itertools.product(range(4), range(2)):
            found = likeliest.cheapest(syndrome, flips, observable, 100, Effort(1e6))
            assert found == pytest.approx(costs[flips], abs=1e-6)


@settings(max_examples=80)
@given(any_model, st.booleans(), st.booleans())
def test_the_verdict_is_the_stated_rule(dem, large, strict):
    assume(len(merged_errors(dem, split=True)) <= 11)
    whole, parts = brute_force(dem), brute_force(dem, split=True)
    edges = [detectors.bit_count() for detectors, _ in merged_errors(dem, split=True)]
    matchable = not strict and max(edges, default=0) <= 2
    target = Target("model", dem + stim.DetectorErrorModel("detector D30" * large))
    verdict = Verdict(target, strict=strict)
    for fault, syndrome, truth in light_faults(target.model):
        total, best = by_class(whole, syndrome, 0), by_class(whole, syndrome, 1)
        matched = by_class(parts, syndrome, 1)
        others = [flips for flips in range(4) if flips != truth]
        for answer in [*others, None]:
            rivals = others if answer is None else [answer]
            needed = [(best, rivals, 10)] if large else [(best, rivals, 1.1), (total, rivals, 2)]
            needed += [(matched, others, 1.1)] * matchable
            leads = [
                odds[truth] / max(ratio * odds[c], 1e-300) for odds, cs, ratio in needed for c in cs
            ]
            if not np.isclose(leads, 1, rtol=1e-3).any():
                excuse = verdict.avoidable(fault, answer, Effort(1e6)) is None
                assert excuse == (min(leads) < 1), (fault, answer)


def test_a_dense_small_model_is_judged_by_the_whole_table(monkeypatch):
    dem = stim.DetectorErrorModel("error(0.1) D0 D1 D2 L0\nerror(0.1) D0\nerror(0.1) D1 D2")
    monkeypatch.setattr("qecwitness.reference.verdict._MOST_ENTRIES", 0)
    verdict = Verdict(Target("model", dem))
    assert verdict.avoidable((0,), 0, Effort(1000)).reason == "9.0 times likelier"
    assert verdict.tell_apart((1, 2), 0, 1, Effort(1000)) == (1, "9.0 times likelier")


def test_running_out_of_effort_is_not_a_verdict():
    dem = stim.DetectorErrorModel("error(0.1) D0 D1 D2 L0\nerror(0.1) D0\nerror(0.1) D1 D2")
    verdict = Verdict(Target("model", dem))
    assert verdict.avoidable((0,), 0, Effort(1000)).reason == "9.0 times likelier"
    with pytest.raises(Undecided):
        verdict.avoidable((0,), 0, Effort(1))
