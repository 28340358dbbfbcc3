import json
import os
import subprocess
import sys
import time

import pytest
from models import ROOT, cli, memory, merged_errors, repetition, stand_in

import qecwitness as qw

DECODERS = ["pymatching", "pymatching-correlated"]


@pytest.fixture
def circuits(tmp_path):
    folder = tmp_path / "circuits"
    (folder / "deep").mkdir(parents=True)
    memory().to_file(folder / "surface.stim")
    repetition().to_file(folder / "deep" / "repetition.stim")
    return folder


def kinds(results):
    return [[finding.kind for finding in run.findings] for run in results.runs]


def test_every_target_meets_every_decoder_and_a_bad_file_stops_nothing(circuits, tmp_path):
    (circuits / "typo.dem").write_text("eror(0.1) D0")
    results = qw.campaign([circuits], DECODERS, replays=2000, out=tmp_path / "out")
    assert kinds(results) == [[], [], [], ["miscorrection"], [], []]
    assert ["line 1" in (run.error or "") for run in results.runs] == [False] * 4 + [True] * 2
    [finding] = results.runs[3].findings
    assert qw.replay(finding.witness)
    [atom] = finding.fault
    symptom = tuple(sum(1 << i for i in atom[part]) for part in ("detectors", "observables"))
    expected = merged_errors(memory().detector_error_model())[symptom]
    assert finding.probability == pytest.approx(expected, rel=1e-3)
    [stored] = (tmp_path / "out").glob("campaign-*/results.json")
    assert len(json.loads(stored.read_text())["runs"]) == 6


def test_a_killed_campaign_resumes_and_a_finished_one_starts_again(circuits, tmp_path):
    arguments = ["test", circuits, "--replays", "2000", "--workers", "1", "--json"]
    arguments += [part for decoder in DECODERS for part in ("--decoder", decoder)]
    process = subprocess.Popen(
        [sys.executable, "-m", "qecwitness", *arguments],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    while not (done := list(tmp_path.glob("out/*/run-*.json"))) and process.poll() is None:
        time.sleep(0.02)
    process.kill()
    process.wait()
    written = done[0].stat().st_mtime_ns
    resumed = cli(*arguments, cwd=tmp_path)
    assert (resumed.returncode, len(json.loads(resumed.stdout)["runs"])) == (1, 4)
    assert done[0].stat().st_mtime_ns == written
    assert not list(tmp_path.glob("qecwitness-*"))
    cli(*arguments, cwd=tmp_path)
    assert len(list(tmp_path.glob("out/campaign-*/results.json"))) == 2


@pytest.fixture
def killer(tmp_path):
    """A decoder that kills the campaign worker which first starts it."""
    (tmp_path / "killer.py").write_text(
        "import os, psutil, pymatching\n"
        f"if not os.path.exists(flag := {str(tmp_path / 'flag')!r}):\n"
        "    open(flag, 'w').close()\n"
        "    psutil.Process().parent().kill()\n"
        "make = lambda dem: pymatching.Matching(dem).decode\n"
    )
    return f"{tmp_path}/killer.py:make"


def test_a_lost_local_worker_loses_nothing(circuits, killer, tmp_path):
    results = qw.campaign([circuits], [killer], replays=500, workers=1)
    assert (tmp_path / "flag").exists()
    assert [run.replays for run in results.runs] == [500, 500]


def test_a_real_cluster_gives_the_local_findings_even_if_a_worker_dies(circuits, killer, tmp_path):
    distributed = pytest.importorskip("distributed")
    memory(distance=5).to_file(big := tmp_path / "big.stim")
    options = {"replays": 30_000, "seed": 3}
    local = qw.test(big, DECODERS[1], **options)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        [split] = qw.campaign([big], DECODERS[1:], cluster=address, **options).runs
        assert local.findings
        assert (split.findings, split.replays) == (local.findings, local.replays)
        decoders = [killer, DECODERS[1]]
        many = qw.campaign([circuits], decoders, cluster=address, replays=2000)
    assert (tmp_path / "flag").exists()
    assert kinds(many) == [[], [], [], ["miscorrection"]]
    assert all(run.replays >= 2000 for run in many.runs)


def test_a_pipeline_splits_over_a_cluster_with_the_local_findings():
    distributed = pytest.importorskip("distributed")
    target, options = f"{ROOT}/examples/pipelines/repetition.py:buggy", {"replays": 300}
    local = qw.test(target, **options)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        split = qw.test(target, cluster=cluster.scheduler_address, **options)
        assert cluster.scheduler.n_tasks > 2
    assert local.findings
    assert (split.findings, split.replays) == (local.findings, local.replays)


def test_refusals_are_unsupported_and_never_a_pass(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.dem").write_text("error(0.1) D0 D1 D2 L0")
    results = qw.campaign([tmp_path], [stand_in("refuses")])
    assert all(run.unsupported for run in results.runs)
    assert results.exit_status == 2


def test_a_scheduler_needs_no_qecwitness_and_workers_no_common_folder(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    start = "import sys; sys.modules['qecwitness'] = None; from dask.__main__ import main; main()"
    options = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--no-show"]
    options += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
    worker = ["-m", "dask", "worker", "--scheduler-file", "scheduler.json", "--nthreads", "2"]
    worker += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
    worker += ["--dashboard-address", "127.0.0.1:0"]
    processes = [
        subprocess.Popen([sys.executable, *command], cwd=tmp_path, stderr=subprocess.DEVNULL)
        for command in (["-c", start, "scheduler", *options], worker)
    ]
    try:
        with distributed.Client(scheduler_file=tmp_path / "scheduler.json", timeout=60) as client:
            client.wait_for_workers(1, timeout=60)
            address = client.scheduler.address
        monkeypatch.chdir(ROOT / "examples")
        targets = ["pipelines/repetition.py:buggy", "surface_d3.stim"]
        many = qw.campaign(targets, ["decoders:make"], cluster=address, replays=500)
        split = qw.campaign(targets[1:], cluster=address, replays=500)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert [run.status for run in many.runs + split.runs] == ["failed", "passed", "passed"]
