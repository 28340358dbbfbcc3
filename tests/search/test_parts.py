import itertools
import math
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import memory

from qecwitness.decoders.process import decoder_program
from qecwitness.decoders.subject import DecoderSubject
from qecwitness.model.faults import as_fault, fault_weights
from qecwitness.model.target import load_target
from qecwitness.options import Options
from qecwitness.reference.cycles import EdgeGraph
from qecwitness.reference.information_sets import random_logicals
from qecwitness.search.driver import Search
from qecwitness.search.searcher import Searcher
from qecwitness.search.shrink import shrink
from qecwitness.search.strategies.clusters import Clusters
from qecwitness.search.strategies.exhaustive import Exhaustive
from qecwitness.search.strategies.sampled import Noise
from qecwitness.search.units import Draw, Outcome


@given(st.lists(st.frozensets(st.integers(0, 11), min_size=1), min_size=1), st.booleans())
def test_shrinking_leaves_nothing_to_drop(causes, by_parity):
    def fails(items):
        caused = any(cause <= set(items) for cause in causes)
        return caused and (len(items) % 3 != 1 or not by_parity)

    kept = shrink(range(12), fails)
    assert fails(kept)
    assert kept == sorted(kept)
    assert not any(fails([item for item in kept if item != dropped]) for dropped in kept)


@given(st.integers(1, 9), st.integers(1, 50))
def test_exhaustive_search_gives_each_fault_once_by_weight(atoms, size):
    strategy, rng, seen = Exhaustive(atoms, 2), np.random.default_rng(size), []
    while not strategy.exhausted:
        faults = strategy.propose(size, rng)
        seen += map(as_fault, faults.make(None, rng) if isinstance(faults, Draw) else faults)
        done = strategy.completed_weight
        assert len(seen) >= sum(math.comb(atoms, weight) for weight in range(done + 1))
    every = [c for w in range(atoms + 1) for c in itertools.combinations(range(atoms), w)]
    assert sorted(seen) == sorted(every)
    assert [len(fault) for fault in seen] == sorted(map(len, seen))


def test_sampled_shots_have_stims_statistics():
    circuit = memory(p=0.01)
    model = load_target(circuit).model
    ours = model.syndromes(Noise(model).sample(100_000, np.random.default_rng(0)))
    theirs = circuit.compile_detector_sampler(seed=0).sample(100_000)
    rates = np.unpackbits(ours, axis=1, bitorder="little").mean(axis=0)
    assert rates == pytest.approx(theirs.mean(axis=0), abs=0.007)


def test_each_loop_is_a_logical_of_at_least_the_distance():
    model = load_target(memory("repetition_code:memory", 5)).model
    graph = EdgeGraph(model, np.arange(model.num_atoms))
    loops = graph.cover(0, np.ones(model.num_atoms)).loops(graph.boundary)
    logicals = loops.through(np.arange(model.num_atoms))
    assert not model.syndromes(logicals).any()
    assert model.flips(logicals).all()
    assert fault_weights(logicals).min() == 5


def test_elimination_gives_logicals_of_a_hypergraph():
    model = load_target(memory("color_code:memory_xyz", 5, 2)).model
    logicals = random_logicals(model, np.arange(model.num_atoms), np.random.default_rng(0), slack=3)
    assert len(logicals)
    assert not model.syndromes(logicals).any()
    assert model.flips(logicals).all()


@pytest.mark.parametrize(("atoms", "limit"), [(2, 30), (1000, 300)], ids=["ended", "reading"])
def test_a_long_search_keeps_few_outcomes_for_a_strategy(atoms, limit, monkeypatch):
    kept, most = weakref.WeakValueDictionary(), 0

    def examine(self, unit, *_):
        nonlocal most
        kept[unit.index] = outcome = Outcome()
        most = max(most, len(kept))
        return outcome

    monkeypatch.setattr(Searcher, "examine", examine)
    options = Options(replays=60_000, workers=1)
    with DecoderSubject.load(
        memory(distance=5), decoder_program("vacuous"), options, None
    ) as subject:
        subject.largest_unit = 16
        Search(subject, strategies=[Exhaustive(atoms, 1), Clusters(1)], teardown=False).run()
    assert 0 < most < limit
