"""A run ends once nothing is left to show, and no one problem takes all of its time."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
import stim
from models import repetition, stand_in

import qecwitness as qw
from qecwitness.decoders.subject import DecoderSubject
from qecwitness.model.failures import Failure, Problem
from qecwitness.model.faults import fault_weights
from qecwitness.model.target import load_target
from qecwitness.search import driver
from qecwitness.search.calls import Calls
from qecwitness.search.isolation import Isolator
from qecwitness.search.replayer import Replayer
from qecwitness.search.shrink_time import ShrinkTime
from qecwitness.search.subject import Subject
from qecwitness.search.units import Strategy, Suspect
from qecwitness.workers.endings import Ending


@pytest.fixture
def no_clock(monkeypatch):
    """A run with no budget then stops only by itself, or at its 240th unit."""
    monkeypatch.setattr("qecwitness.options.DEFAULT_SECONDS", 1e6)
    monkeypatch.setattr(driver.Search, "_should_stop", lambda s, *_: s._halted or s._index >= 240)


class Chain(Subject):
    """Nine atoms. Each of `bugs` raises an exception of its own, and a try at it takes `pause`."""

    kind = "chain"
    first_unit = largest_unit = 32
    enough_rounds = 2

    def __init__(self, bugs, pause=0):
        links = [f"error(0.1) D{k} D{k + 1}" for k in range(7)]
        dem = stim.DetectorErrorModel("\n".join(["error(0.1) D0 L0", *links, "error(0.1) D7"]))
        super().__init__("chain", "toy", load_target(dem).model)
        self.bugs, self.pause = bugs, pause

    def open(self):
        return Raises(self)


class Raises(Replayer):
    def replay(self, faults, deadline, careful):
        time.sleep(self.subject.pause * careful)
        return {"wrong": np.isin(faults, self.subject.bugs).any(axis=1)}

    def judge(self, calls, reply, problem, effort):
        if not reply["wrong"]:
            return None
        cause = str(min(set(calls.fault) & set(self.subject.bugs)))
        atoms = [{"atom": atom} for atom in calls.fault]
        return Failure(kind="unhandled", stage="decoder", cause=cause, message="", fault=atoms)


@pytest.mark.parametrize(
    ("bugs", "options", "ends_early"),
    [([], {}, True), ([], {"seconds": 1e6}, False), ([3], {"max_weight": 1}, False)],
    ids=["proved", "given a budget", "failed"],
)
def test_only_a_proved_run_with_no_budget_ends_early(bugs, options, ends_early, no_clock):
    run = qw.test(Chain(bugs), workers=1, **options)
    assert run.exhaustive_weight >= run.promise
    assert (run.replays < 2000) == ends_early


def test_a_decoder_that_gave_two_answers_is_searched_on(no_clock, monkeypatch):
    monkeypatch.setattr(DecoderSubject, "enough_rounds", 2)
    monkeypatch.setattr("qecwitness.decoders.subject._UNIT_BYTES", 32)
    tied = stim.DetectorErrorModel("error(0.1) D0\nerror(0.1) D0 L0")
    tied += stim.DetectorErrorModel("\n".join(f"error(0.1) D{d}" for d in range(1, 8)))
    steady, random = (
        qw.test(tied, stand_in(name), workers=1) for name in ("matching", "breaks_ties_at_random")
    )
    assert steady.status == random.status == "passed"
    assert 2 * steady.replays < random.replays


@pytest.mark.parametrize(
    ("name", "kind"), [("stays_damaged", "unstable"), ("raises_on_heavy", "unhandled")]
)
def test_a_proof_does_not_hide_what_lies_past_the_promise(name, kind, no_clock):
    run = qw.test(repetition(), stand_in(name), max_weight=1, first=True, workers=1)
    assert [finding.kind for finding in run.findings] == [kind]


class InTurn(Strategy):
    name = "in turn"

    def __init__(self, *faults):
        self._faults = list(faults)

    def propose(self, size, rng):
        self.exhausted = len(self._faults) == 1
        return np.array([self._faults.pop(0)], np.int32)


@pytest.mark.parametrize("last_try", [60, 0])
def test_a_long_shrink_makes_way_and_is_finished_later_or_says_that_it_is_not(
    last_try, monkeypatch
):
    order = []
    observer = SimpleNamespace(
        progress=lambda *_: None, found=lambda found: order.append((found.cause, len(found.fault)))
    )
    monkeypatch.setattr(ShrinkTime, "first_try", lambda *_: 0.005)
    monkeypatch.setattr(ShrinkTime, "last_try", lambda *_: last_try)
    options = {"seconds": 600, "max_weight": 8, "workers": 1, "observer": observer}
    monkeypatch.setattr(Chain, "strategies", lambda _: [InTurn(range(8), [8])])
    monkeypatch.setattr(Chain, "singles", lambda _: np.zeros((0, 1), np.int32))  # no short cut
    [run] = qw.campaign(Chain([0, 8], pause=0.01), **options).runs
    assert order[:2] == [("0", 8), ("8", 1)]
    [heavy] = [finding for finding in run.findings if finding.cause == "0"]
    assert len(heavy.fault) == (1 if last_try else 8)
    assert ("Not minimal" in heavy.details) == (not last_try)


def test_many_shrinks_share_one_allowance():
    allowance, given = ShrinkTime(5), []
    for _ in range(3):
        given.append(allowance.first_try(Problem("crash")))
        allowance.spend(given[-1])
    for waiting in (3, 2, 1):
        given.append(allowance.last_try(waiting))
        allowance.spend(given[-1])
    assert max(given) == 1.25 and min(given) > 0.4 and sum(given) == pytest.approx(5)


@pytest.mark.parametrize("seconds", [60, 0])
def test_a_random_failure_is_kept_however_short_the_try_and_is_not_called_minimal(seconds):
    class Flaky(Raises):
        def replay(self, faults, deadline, careful):
            return {"wrong": np.array([self.replays > 6])}

    suspect = Suspect(Problem("unhandled", cause="0"), [Calls.single([0, 1, 2])])
    found = Isolator(Flaky(Chain([0])), seconds).isolate(suspect)
    assert len(found.witness.fault) == 3 and not found.minimal
    assert {"Random", "Not minimal"} <= found.witness.details.keys()


def test_a_light_hang_is_waited_for_once_and_in_full():
    waits = []

    class Hangs(Raises):
        def replay(self, faults, deadline, careful):
            if fault_weights(faults).max() < 2:
                return {"wrong": np.array([False])}
            waits.append(deadline)
            raise Ending("hang", "call", "", "gave no answer")

        def judge(self, calls, reply, problem, effort):
            ended = isinstance(reply, Ending)
            return Failure(kind="hang", stage="decoder", message="") if ended else None

    subject = Chain([])
    found = Isolator(Hangs(subject), 60).isolate(Suspect(Problem("hang"), [Calls.single([0, 1])]))
    assert found.witness.kind == "hang" and found.minimal
    assert len(waits) == 1 and waits[0] >= subject.options.deadline


def test_a_hang_that_needs_a_history_is_kept_when_a_first_call_is_slow(monkeypatch):
    class WarmsUp(Replayer):
        def replay(self, faults, deadline, careful):
            time.sleep(0.02 * (len(self.history) == 1))
            if (faults == 2).any() and any((earlier == 5).any() for earlier in self.history[:-1]):
                raise Ending("hang", "call", "", "gave no answer")
            return {"wrong": np.zeros(len(faults), bool)}

        def judge(self, calls, reply, problem, effort):
            ended = isinstance(reply, Ending)
            return Failure(kind="hang", stage="decoder", message="") if ended else None

    replayer = WarmsUp(Chain([]))
    monkeypatch.setattr(type(replayer.pace), "stall_seconds", lambda *_: 0.01)
    calls = Calls(tuple(np.array([[atom]], np.int32) for atom in (5, 2)), 0)
    assert Isolator(replayer, 60).isolate(Suspect(Problem("hang"), [calls])).witness.kind == "hang"
