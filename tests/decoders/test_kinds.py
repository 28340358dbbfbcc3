"""Each kind of fault is found, shrunk, replayed and exported; sound decoders raise no alarm."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest
import stand_ins
import stim
from models import memory, repetition, stand_in

import qecwitness as qw
from qecwitness.search import isolation
from qecwitness.search.witness import load_witness

QUICK = {"replays": 6000, "workers": 1}
TIED = stim.DetectorErrorModel("error(0.1) D0\nerror(0.1) D0 L0")


@pytest.mark.parametrize(
    ("name", "kind", "weight"),
    [
        ("segfaults", "crash", 2),
        ("exits", "crash", 2),
        ("eats_memory", "crash", 2),
        ("dies_loading", "crash", 0),
        ("dies_at_exit", "crash", 0),
        ("hangs", "hang", 2),
        ("raises", "unhandled", 2),
        ("raises_on_heavy", "unhandled", 3),
        ("returns_none", "unhandled", 2),
        ("refuses", "unhandled", 0),
        ("Discards", "unhandled", 1),
        ("too_long", "malformed", 2),
        ("not_bits", "malformed", 2),
        ("DirtyPadding", "malformed", 1),
        ("WrongType", "malformed", 0),
        ("overwrites", "mutates-input", 2),
        ("CorrectsOneEdge", "invalid-correction", 2),
        ("miscorrects", "miscorrection", 2),
        ("EmptyFiles", "miscorrection", 1),
        ("remembers", "unstable", 1),
        ("DropsTheNinthShot", "unstable", 1),
    ],
)
def test_each_kind_gives_a_minimal_witness_that_replays(name, kind, weight, tmp_path):
    limits = {"deadline": 1} if kind == "hang" else {"memory_gb": 0.5}
    run = qw.test(repetition(), stand_in(name), first=True, out=tmp_path, **QUICK, **limits)
    [finding] = run.findings
    assert (finding.kind, finding.stage, len(finding.fault)) == (kind, "decoder", weight)
    lit = set()
    for atom in finding.fault:
        lit ^= set(atom["detectors"])
    assert finding.syndrome == sorted(lit)
    assert qw.replay(finding.witness).kind == kind
    if name != "eats_memory":
        assert subprocess.run([sys.executable, finding.script], capture_output=True).returncode


def test_a_fixed_decoder_passes_the_witness_and_its_script(tmp_path):
    source = tmp_path / "mine.py"
    template = "import pymatching as p\nmake = lambda m: lambda e: p.Matching(m).decode(e) ^ {}"
    source.write_text(template.format("e[3]"))
    [finding] = qw.test(repetition(), f"{source}:make", first=True, out=tmp_path, **QUICK).findings
    source.write_text(template.format("0"))
    assert qw.replay(finding.witness) is None
    assert subprocess.run([sys.executable, finding.script]).returncode == 0


def test_a_script_gives_the_decoder_what_certain_errors_add_too(tmp_path):
    dem = stim.DetectorErrorModel("error(1) D1 D3\nerror(0.1) D3 D10 L0\nerror(0.1) D3")
    (tmp_path / "mine.py").write_text("make = lambda m: lambda e: [0] * (1 + int(e[1] & e[10]))")
    run = qw.test(dem, f"{tmp_path}/mine.py:make", out=tmp_path, **QUICK)
    [finding] = run.findings
    assert (finding.kind, finding.syndrome) == ("malformed", [1, 10])
    assert "BATCHES = [[[1, 10]]]" in Path(finding.script).read_text()


def test_history_is_shrunk_to_the_one_shot_that_matters(tmp_path):
    run = qw.test(repetition(), stand_in("remembers"), first=True, out=tmp_path, **QUICK)
    case = load_witness(tmp_path / run.findings[0].witness).case
    assert [len(shot) for batch in case["batches"] for shot in batch] == [2, 1]


def test_state_that_never_goes_away_is_found_past_the_promise():
    run = qw.test(repetition(), stand_in("stays_damaged"), first=True, replays=50_000, workers=1)
    assert [finding.kind for finding in run.findings] == ["unstable"]


def test_a_bug_of_very_large_batches_is_found_and_their_memory_is_no_finding(monkeypatch):
    monkeypatch.setattr(isolation, "_LONGEST_SECONDS", 2)  # no shot of the 65,537 can be dropped
    options = {"first": True, "replays": 600_000, "workers": 1}
    run = qw.test(repetition(9, 9), stand_in("CountsShotsIn16Bits"), **options)
    assert [finding.kind for finding in run.findings] == ["unstable"]
    assert not qw.test(repetition(9, 9), stand_in("NeedsMemoryForEachShot"), **options).findings


def test_memory_in_proportion_to_a_call_is_no_finding_but_a_leak_is(monkeypatch):
    monkeypatch.setattr(isolation, "_LONGEST_SECONDS", 1)  # none of the 300 shots can be dropped
    options = {"replays": 5000, "workers": 1, "first": True}
    assert qw.test(repetition(), stand_in("Holds300Shots"), **options).status == "passed"
    [leak] = qw.test(repetition(), stand_in("Leaks300Shots"), **options).findings
    assert leak.cause.startswith("MemoryError")


def test_a_sudden_hang_on_heavy_faults_is_a_finding():
    run = qw.test(repetition(), stand_in("hangs_on_heavy"), first=True, deadline=1, **QUICK)
    assert [(finding.kind, len(finding.syndrome)) for finding in run.findings] == [("hang", 6)]


def test_a_decoder_that_starts_threads_on_import_is_restarted_in_full(tmp_path):
    (tmp_path / "pooled.py").write_text(
        "import concurrent.futures, os, pymatching\n"
        "pool = concurrent.futures.ThreadPoolExecutor(1)\n"
        "pool.submit(int).result()\n"
        "def make(dem):\n"
        "    decode = pymatching.Matching(dem).decode\n"
        "    return lambda e: (\n"
        "        os.abort() if e[0] == e.sum() == 1 else pool.submit(decode, e).result())\n"
    )
    run = qw.test(repetition(3, 1), f"{tmp_path}/pooled.py:make", first=True, **QUICK)
    assert [(finding.kind, finding.syndrome) for finding in run.findings] == [("crash", [0])]


def test_an_import_that_never_ends_is_inconclusive(tmp_path):
    (tmp_path / "stuck.py").write_text("while True: pass")
    run = qw.test(repetition(), f"{tmp_path}/stuck.py:make", deadline=0.1, seconds=1, workers=1)
    assert (run.status, run.findings) == ("inconclusive", [])
    assert "still busy on import" in run.missing


def test_an_exception_is_not_hidden_by_the_hang_that_follows_it():
    def stuck_after_raising(dem):
        decode, raised = stand_ins.matching(dem), []

        def answer(events):
            while raised:
                pass
            if events[1] and events[10]:
                raised.append(True)
                raise ValueError
            return decode(events)

        return answer

    run = qw.test(repetition(), stuck_after_raising, deadline=1, first=True, **QUICK)
    assert sorted(finding.kind for finding in run.findings) == ["hang", "unhandled"]


def test_the_run_goes_on_after_a_crash():
    run = qw.test(repetition(), stand_in("segfaults"), **QUICK)
    assert [finding.kind for finding in run.findings] == ["crash"]
    assert run.findings[0].others > 3
    assert run.replays > 1000


@pytest.mark.parametrize(
    ("target", "decoder"),
    [
        (memory(), "pymatching"),
        (memory("surface_code:rotated_memory_x", 5, p=0.004), "pymatching"),
        (memory(distance=4), stand_in("packed")),
        (repetition(7, 7), stand_in("Packed")),
        (repetition(), stand_in("Files")),
        (repetition(), stand_in("Corrects")),
        (repetition(), stand_in("DiscardsHeavy")),
        (repetition(), stand_in("chatty")),
        (memory(rounds=2, p=0.005), stand_in("exact_table")),
        (memory("color_code:memory_xyz", 3, 4, p=0.005), stand_in("exact_table")),
        (TIED, stand_in("breaks_ties_at_random")),
        (repetition(), stand_ins.Packed()),
        (repetition(), functools.partial(stand_ins.matching)),
        (repetition(), lambda dem: stand_ins.matching(dem)),
    ],
    ids=lambda value: value.rpartition(":")[2] if isinstance(value, str) else "",
)
def test_sound_decoders_give_no_finding(target, decoder):
    run = qw.test(target, decoder, replays=20_000, workers=1)
    assert not run.findings
    assert run.exhaustive_weight >= 1


def test_exponential_time_past_the_promise_is_no_hang():
    run = qw.test(repetition(), stand_in("exponential"), seconds=3, deadline=1, workers=1)
    assert not run.findings


def test_a_pause_is_no_hang_and_its_history_is_not_shrunk():
    run = qw.test(repetition(), stand_in("pauses"), deadline=2, replays=3000, workers=1)
    assert not run.findings
    assert run.replays < 30_000


def test_strict_mode_reports_what_plain_matching_loses():
    dem = stim.DetectorErrorModel("""
        error(0.02) D0 ^ D1
        error(0.1) D0 D1 L0
        error(0.001) D0 D1 L0 ^ D2
    """) + stim.DetectorErrorModel("error(0.05) D0 ^ D1 ^ D2")
    assert not qw.test(dem, **QUICK).findings
    assert [f.kind for f in qw.test(dem, strict=True, **QUICK).findings] == ["miscorrection"]


def test_a_reference_shows_clear_disagreements_but_not_ties(tmp_path):
    options = {"reference": "pymatching", "max_weight": 1, "out": tmp_path, **QUICK}
    assert not qw.test(TIED, stand_in("breaks_ties_at_random"), **options).findings
    [finding] = qw.test(repetition(), stand_in("miscorrects"), **options).findings
    assert (finding.kind, len(finding.fault)) == ("mismatch", 2)
    assert qw.replay(finding.witness).kind == "mismatch"


def test_a_removed_edge_is_found_far_past_exhaustive_reach():
    def without_an_edge(dem):
        whole = stand_ins.pymatching.Matching.from_detector_error_model(dem)
        graph = whole.to_networkx()
        graph.remove_edge(*next(edge for edge in graph.edges(100) if edge[1] >= dem.num_detectors))
        return stand_ins.pymatching.Matching(graph).decode

    circuit = repetition(11, 11)
    run = qw.test(circuit, without_an_edge, first=True, replays=20_000, workers=1)
    assert [finding.kind for finding in run.findings] == ["miscorrection"]
    assert len(run.findings[0].fault) > run.exhaustive_weight


def test_findings_do_not_depend_on_the_number_of_workers():
    circuit = memory(distance=5)
    runs = [qw.test(circuit, "pymatching-correlated", replays=40_000, workers=n) for n in (1, 3)]
    assert runs[0].findings
    assert runs[0].findings == runs[1].findings
    assert (runs[0].replays, runs[0].by_weight) == (runs[1].replays, runs[1].by_weight)
