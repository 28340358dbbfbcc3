"""The pool, and what a search makes of copies that cannot load or do not end."""

import time
from functools import partial

import pytest
import stand_ins
import stim
from models import CHAIN, repetition, stand_in

import qecwitness as qw
from qecwitness.workers.pool import Pool, Resident, WorkerLost


def test_a_task_that_kills_each_worker_is_given_up_and_the_pool_goes_on():
    with Pool(partial(Resident), 1) as pool:
        with pytest.raises(WorkerLost, match="SIGKILL"):
            pool.submit(stand_ins.kill_own_process).result()
        assert pool.submit(type).result() is Resident


def test_a_decoder_that_needs_a_lock_to_itself_passes_on_any_number_of_workers(tmp_path):
    def make(dem):
        import fcntl

        lock = open(tmp_path / "lock", "w")  # noqa: SIM115
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        decode = stand_ins.matching(dem)
        return lambda events: (lock, decode(events))[1]

    assert qw.test(repetition(), make, seconds=4, workers=2).status == "passed"


def test_a_suspect_that_cannot_be_checked_afresh_is_no_pass(tmp_path):
    def make(dem):
        if (tmp_path / "erred").exists():
            time.sleep(1000)
        decode = stand_ins.miscorrects(dem)

        def answer(events):
            if events[1] and events[10]:
                (tmp_path / "erred").touch()
            return decode(events)

        return answer

    run = qw.test(repetition(), make, seconds=2, deadline=0.2, workers=1)
    assert (run.status, run.findings) == ("inconclusive", [])


def test_a_hang_that_begins_as_the_time_runs_out_is_found():
    def make(dem):
        decode = stand_ins.matching(dem)
        return lambda e: time.sleep(1000) if e[1] and e[10] else decode(e)

    run = qw.test(repetition(), make, seconds=0.5, deadline=2, workers=1)
    assert [finding.kind for finding in run.findings] == ["hang"]


def test_a_hang_that_ends_replays(tmp_path):
    def make(dem):
        return lambda events: [time.sleep(1.5 * events.all()) or (events[0] and not events[1])]

    run = qw.test(stim.DetectorErrorModel(CHAIN), make, deadline=0.5, first=True, out=tmp_path)
    assert qw.replay(run.findings[0].witness, make).kind == "hang"


def test_a_reference_that_declines_is_no_excuse_and_one_with_no_name_replays(tmp_path):
    with pytest.raises(qw.InputError, match="The reference"):
        qw.test(
            stim.DetectorErrorModel("error(0.1) D0 D1 D2 L0"),
            "vacuous",
            reference=stand_in("refuses"),
        )
    options = {"reference": stand_ins.Packed(), "max_weight": 1, "replays": 3000, "out": tmp_path}
    with pytest.raises(AssertionError, match="mismatch"):
        qw.assert_correct(repetition(), stand_in("miscorrects"), **options)
    qw.assert_correct(repetition(), stand_in("matching"), **options)


def test_single_faults_past_a_promise_of_none_are_not_exhaustive():
    run = qw.test(stim.DetectorErrorModel(CHAIN), "vacuous", max_weight=0, replays=50)
    assert (run.status, run.exhaustive_weight) == ("passed", 0)
