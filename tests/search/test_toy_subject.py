"""A new kind of subject needs only this much, and gets the rest from the driver."""

import os
import time

import numpy as np
import stim

import qecwitness as qw
from qecwitness.model.failures import Failure
from qecwitness.model.target import load_target
from qecwitness.search.replayer import Replayer
from qecwitness.search.subject import Subject


class Vote(Subject):
    """A majority vote on nine bits. The bug: it loses its way if `spoilers` are all flipped."""

    kind = "vote"

    def __init__(self, spoilers):
        chain = stim.DetectorErrorModel("error(0.1) D0 L0\nerror(0.1) D7")
        chain += stim.DetectorErrorModel("\n".join(f"error(0.1) D{k} D{k + 1}" for k in range(7)))
        super().__init__("nine bits", "my vote", load_target(chain).model)
        self.spoilers = spoilers

    def open(self):
        return Voter(self)

    def remark_on(self, run, extras):
        run.counts["processes"] = len(extras)


class Voter(Replayer):
    def replay(self, faults, deadline, careful):
        time.sleep(0.002)
        spoiled = np.isin(faults, self.subject.spoilers).sum(axis=1) == len(self.subject.spoilers)
        return {"wrong": ((faults >= 0).sum(axis=1) > 4) | spoiled}

    def review(self, review):
        super().review(review)
        review.outcome.extra = os.getpid()

    def judge(self, calls, reply, problem, effort):
        if not (reply["wrong"] and self.subject.promises(calls.fault)):
            return None
        atoms = [self.subject.model.atom(atom).as_json() for atom in calls.fault]
        return Failure(kind="miscorrection", stage="decoder", message="Outvoted.", fault=atoms)


def test_it_is_searched_shrunk_replayed_and_reported(tmp_path):
    subject = Vote([0, 3, 6])
    run = qw.test(subject, replays=2000, out=tmp_path)
    [finding] = run.findings
    assert (run.status, run.distance, run.promise) == ("failed", 9, 4)
    assert finding.fault == [subject.model.atom(atom).as_json() for atom in (0, 3, 6)]
    assert qw.replay(finding.witness, subject).message == "Outvoted."
    assert qw.replay(finding.witness, Vote([9])) is None
    qw.write_html(run, tmp_path / "report.html")
    assert "nine bits with my vote" in (tmp_path / "report.html").read_text()


def test_it_runs_on_parallel_workers_with_the_same_result():
    for replays in (300_000, 3_000_000):  # long enough for a second process to start, under load
        alone, shared = (qw.test(Vote([9]), replays=replays, workers=n) for n in (1, 2))
        assert (shared.status, shared.by_weight) == ("passed", alone.by_weight)
        if shared.counts["processes"] == 2:
            return
    raise AssertionError("only one process took units")
