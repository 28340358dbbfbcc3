"""A run passes only on what it showed, and load or a slow start is never a finding."""

import json
import os
import re
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import stand_ins
import stim
from models import CHAIN, cli, memory, repetition, stand_in

import qecwitness as qw
from qecwitness.reference import verdict
from qecwitness.reference.likeliest import Undecided


def slowly(seconds, make=stand_ins.matching):
    def slow(dem):
        decode = make(dem)
        return lambda events: (time.sleep(seconds), decode(events))[1]

    return slow


def zeros(dem):
    return lambda events: np.zeros(dem.num_observables, np.uint8)


def test_the_budget_that_an_inconclusive_run_names_is_enough_and_a_near_one_is_stretched():
    short = qw.test(memory(), replays=100, workers=1)
    assert (short.status, short.replays, short.exhaustive_weight) == ("inconclusive", 100, 0)
    needed = int(re.search(r"--replays (\d+)", short.missing)[1])
    assert needed == 1 + memory().detector_error_model().num_errors
    least = needed * 4 // 5  # a quarter more is allowed
    runs = [qw.test(memory(), replays=replays, workers=1) for replays in (least - 1, least, needed)]
    assert [(run.status, run.replays) for run in runs] == [
        ("inconclusive", least - 1),
        ("passed", needed),
        ("passed", needed),
    ]


def test_a_slow_decoder_is_inconclusive_in_the_assertion_too(tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)inconclusive.*--seconds"):
        qw.assert_correct(memory(), slowly(0.3), seconds=1, out=tmp_path)


def test_with_no_budget_the_single_faults_are_finished(monkeypatch):
    monkeypatch.setattr("qecwitness.options.DEFAULT_SECONDS", 0.5)
    assert qw.test(memory(), slowly(0.02), workers=1).status == "passed"
    assert qw.test(memory(), slowly(0.02), workers=1, seconds=0.5).status == "inconclusive"


def test_a_wrong_answer_is_found_behind_many_near_ties():
    ties = "".join(f"error(0.01) D{i} L0\nerror(0.011) D{i}\n" for i in range(1500))
    dem = stim.DetectorErrorModel(ties + "error(0.005) D1500 D1501 D1502 L0")
    [finding] = qw.test(dem, zeros, replays=4000, workers=1).findings
    assert finding.syndrome == [1500, 1501, 1502]


def test_an_undecided_single_fault_is_not_exhaustive(monkeypatch):
    def give_up(*_):
        raise Undecided

    monkeypatch.setattr(verdict.Verdict, "avoidable", give_up)
    run = qw.test(stim.DetectorErrorModel(CHAIN), zeros, replays=300, workers=1)
    assert (run.status, run.exhaustive_weight) == ("inconclusive", 0)


def test_exhaustive_stops_below_a_wrong_answer_that_was_never_judged():
    run = qw.test(stim.DetectorErrorModel(CHAIN), replays=300, workers=1)
    assert (run.status, run.lowest_failing_weight, run.exhaustive_weight) == ("passed", 2, 1)


def test_the_lowest_failing_weight_is_no_more_than_a_witness_has():
    run = qw.test(repetition(), stand_in("raises"), first=True, workers=1)
    assert run.lowest_failing_weight <= len(run.findings[0].fault)


def test_the_promise_rests_on_the_lower_bound():
    run = qw.test(memory("color_code:memory_xyz", 15, 4), "vacuous", replays=2, workers=1)
    assert not run.distance_exact
    assert 2 * run.promise + 1 < run.distance - 1
    assert any("--max-weight" in note for note in run.notes)


def test_the_worst_status_of_a_campaign_decides_its_exit_and_headlines(tmp_path):
    (tmp_path / "chain.dem").write_text(CHAIN)
    (tmp_path / "bad.dem").write_bytes(b"# caf\xe9")
    memory().to_file(tmp_path / "big.stim")
    for extra, status, code in [([], "inconclusive", 3), (["bad.dem", "gone.stim"], "refused", 2)]:
        arguments = ["chain.dem", "big.stim", *extra, "--replays", 50, "--html", "report.html"]
        done = cli("test", *arguments, cwd=tmp_path)
        assert done.returncode == code
        assert done.stdout.startswith(status) and done.stdout.splitlines()[-1].startswith(status)
        assert f'<h1>qecwitness: <span class="{status}">' in (tmp_path / "report.html").read_text()
    runs = json.loads(cli("test", *arguments, "--json", cwd=tmp_path).stdout)["runs"]
    assert [run["status"] for run in runs] == ["passed", "inconclusive", "refused", "refused"]


def test_a_pipeline_is_inconclusive_on_too_few_replays():
    pipeline = qw.Pipeline(qw.families.repetition(50), "X")
    statuses = [qw.test(pipeline, replays=replays).status for replays in (20, 200)]
    assert statuses == ["inconclusive", "passed"]


def test_a_slow_load_is_no_hang_and_a_slower_copy_holds_nothing_up(tmp_path):
    def make(dem):
        with suppress(FileExistsError):  # a restart has the same parent, and another copy has not
            (tmp_path / "first").symlink_to(str(os.getppid()))
        time.sleep(1 if os.readlink(tmp_path / "first") == str(os.getppid()) else 1000)
        return stand_ins.matching(dem)

    assert qw.test(repetition(), make, deadline=0.1, replays=500, workers=2).status == "passed"


@pytest.mark.skipif(not hasattr(psutil.Process, "cpu_affinity"), reason="needs to pin processes")
def test_time_spent_waiting_for_a_core_is_no_hang():
    def make(dem):
        import os

        core = min(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [core])

        def decode(events):
            if events.all():
                for _ in range(5):  # rivals for the core, for as long as this call lasts
                    if not os.fork():
                        until = time.process_time() + 0.3
                        while time.process_time() < until:
                            pass
                        os._exit(0)
                until = time.process_time() + 0.3
                while time.process_time() < until:
                    pass
            return [events[0] and not events[1]]

        return decode

    run = qw.test(stim.DetectorErrorModel(CHAIN), make, deadline=0.6, replays=4, workers=1)
    assert run.status == "passed"


@pytest.mark.parametrize(("backed", "kinds"), [(True, []), (False, ["crash"])])
def test_a_mapped_file_is_not_memory_but_an_anonymous_map_is(backed, kinds, tmp_path):
    def make(dem):
        import mmap

        with open(tmp_path / "table", "w+b") as file:
            file.truncate(400_000_000)
            table = mmap.mmap(file.fileno() if backed else -1, 400_000_000)
        table[::4096]
        time.sleep(0.3)
        return lambda events: [len(table) and events[0] and not events[1]]

    run = qw.test(stim.DetectorErrorModel(CHAIN), make, memory_gb=0.3, replays=4, workers=1)
    assert [finding.kind for finding in run.findings] == kinds
