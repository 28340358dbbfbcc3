import json
import os
import shutil
import signal
import subprocess
import sys
import time

import msgspec
import psutil
import pytest
from models import CHAIN, ROOT, STAND_INS, cli, memory, repetition, stand_in

import qecwitness as qw
from qecwitness.search.results import Results

NOISY = "X_ERROR(0.1) 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]\n"


def test_the_readme_example_finds_the_six_single_faults(tmp_path):
    circuit = ROOT / "examples" / "surface_d3.stim"
    options = ["--decoder", "pymatching-correlated", "--replays", 3000]
    report = json.loads(cli("test", circuit, *options, "--json", cwd=tmp_path).stdout)
    [run] = report["runs"]
    [finding] = run["findings"]
    assert (report["format"], run["exhaustive_weight"], run["distance"]) == (1, 1, 3)
    assert (finding["kind"], len(finding["fault"]), finding["others"]) == ("miscorrection", 1, 5)

    done = cli("test", circuit, *options, cwd=tmp_path)
    assert done.returncode == 1
    for shown in ("DEPOLARIZE2", "tick", "reference", f"qecwitness replay {finding['witness']}"):
        assert shown in done.stdout
    replayed = cli("replay", finding["witness"], cwd=tmp_path)
    assert (replayed.returncode, "Running pymatching-correlated" in replayed.stdout) == (1, True)
    assert (
        cli("replay", finding["witness"], "--decoder", "pymatching", cwd=tmp_path).returncode == 0
    )
    assert cli("export", finding["witness"], cwd=tmp_path).stdout == (
        (tmp_path / finding["script"]).read_text()
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.stim", "H 0\nREPEAT 2 {\n  CX 0\n}\n", "line 3"),
        ("a.stim", "H 0\nREPEAT 2 {\n  H 0\n", "near line 2"),
        ("a.dem", "error(0.1) D0\nerorr(0.1) D1", "line 2"),
        ("a.dem", "error[open(0.1) D0", "line 1"),
        ("a.stim", "", "no observables"),
        ("a.stim", "M 0\nOBSERVABLE_INCLUDE(0) rec[-1]", "no noise"),
        ("a.stim", NOISY + "H 1\nM 1\nDETECTOR rec[-1]", "non-deterministic.* D0"),
        ("a.stim", NOISY + "DETECTOR rec[-5]", "before the beginning"),
        ("a.stim", f"REPEAT 999999999999 {{\n{NOISY}}}", "REPEAT iterations"),
        ("a.dem", f"repeat 2000 {{\nrepeat 2000 {{\n{CHAIN}}}\n}}", "REPEAT iterations"),
        ("a.stim", "REPEAT 1 {\n" * 100_000, "nested"),
        ("a.dem", "error(0.1) D99999999999 L0", "detectors"),
        ("a.txt", CHAIN, "Name a circuit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused_with_the_cause(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(qw.InputError, match=cause):
        qw.distance(tmp_path / name)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.stim"], "No such file"),
        ([], "Nothing to test"),
        (["a.dem", "--decoder", "pymatchin"], "pymatching-correlated"),
        (["a.dem", "--decoder", "broken.py:make"], "No module named 'absent'"),
        (["a.dem", "--decoder", stand_in("matchin")], "did you mean 'matching'"),
        (["a.dem", "--decoder", "broken.py"], "names no object"),
        (["a.dem", "--python", "/bin/false"], "would not start"),
        (["a.dem", "--seconds", "0"], "would test nothing"),
        (["a.dem", "--out", "a.dem"], "no writable folder"),
        (["hyper.dem", "--decoder", stand_in("refuses")], "does not support"),
    ],
)
def test_bad_calls_exit_2_with_one_message(arguments, cause, tmp_path):
    (tmp_path / "a.dem").write_text(CHAIN)
    (tmp_path / "hyper.dem").write_text(CHAIN + "error(0.1) D0 D1 D2")
    (tmp_path / "broken.py").write_text("import absent")
    done = cli("test", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


@pytest.mark.parametrize(("name", "text"), [("A.STIM", str(memory())), ("a b.Dem", CHAIN)], ids=str)
def test_files_as_windows_saves_them(name, text, tmp_path):
    (tmp_path / name).write_text(f"# résumé\n{text}", encoding="utf-8-sig", newline="\r\n")
    assert qw.distance(tmp_path / name).distance == 3


def test_a_witness_moves_with_its_project_and_is_never_overwritten(tmp_path):
    old = tmp_path / "old"
    old.mkdir()
    shutil.copy(STAND_INS, old / "mine.py")
    repetition().to_file(old / "c.stim")
    for name in ("raises", "returns_none", "raises"):
        done = cli("test", "c.stim", "--decoder", f"mine.py:{name}", "--first", cwd=old)
        assert "\x1b" not in done.stdout
    assert sorted(path.name for path in (old / "out").glob("*.json")) == [
        "c-unhandled-1.json",
        "c-unhandled-2.json",
    ]
    (old / "c.stim").unlink()
    old.rename(tmp_path / "new")
    assert cli("replay", "new/out/c-unhandled-1.json", cwd=tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda w: w.update(format=2), "Upgrade"),
        (lambda w: w.pop("case"), "missing required field"),
        (lambda w: w["case"].update(probe=5), "probe"),
        (lambda w: w["case"].update(deadline=0), "deadline"),
        (lambda w: w["case"].update(memory_gb=-1), "memory_gb"),
        (lambda w: w["case"].update(batches=[[[7]]]), "no listed atom"),
        (lambda w: w["case"]["atoms"][0].update(detectors=[0, 999]), "has no atom"),
        (lambda w: w["case"].update(models=["nonsense"]), "line 1"),
    ],
)
def test_damaged_witnesses_are_refused(spoil, cause, tmp_path):
    witness = json.loads((ROOT / "tests" / "formats" / "decoder-1.json").read_text())
    spoil(witness)
    (tmp_path / "w.json").write_text(json.dumps(witness))
    with pytest.raises(qw.InputError, match=cause):
        qw.replay(tmp_path / "w.json")


def test_a_deadline_that_nothing_could_meet_is_no_hang():
    with pytest.raises(qw.InputError, match="deadline=-1"):
        qw.replay(ROOT / "tests" / "formats" / "decoder-1.json", deadline=-1)


def test_stored_files_of_format_1_open_whole(monkeypatch):
    monkeypatch.chdir(ROOT)
    formats = ROOT / "tests" / "formats"
    assert qw.replay(formats / "decoder-1.json").kind == "miscorrection"
    assert qw.replay(formats / "pipeline-1.json").kind == "invalid-correction"
    stored = (formats / "results-1.json").read_bytes()
    [run] = json.loads(msgspec.json.encode(msgspec.json.decode(stored, type=Results)))["runs"]
    [released] = json.loads(stored)["runs"]
    for finding, was in zip(run.pop("findings"), released.pop("findings"), strict=True):
        assert finding.items() >= was.items()
    assert run.items() >= released.items()


def test_the_worker_needs_only_numpy_and_stim(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    for module in map(__import__, ("numpy", "stim")):
        for path in type(tmp_path)(module.__file__).parents[1].glob(f"{module.__name__}*"):
            (packages / path.name).symlink_to(path)
    (tmp_path / "zeros.py").write_text(
        "import importlib.util\nassert not importlib.util.find_spec('qecwitness')\n"
        "make = lambda dem: lambda events: [0]"
    )
    python = tmp_path / "env" / "bin" / "python"
    run = qw.test(memory(), f"{tmp_path}/zeros.py:make", python=python, first=True)
    assert [finding.kind for finding in run.findings] == ["miscorrection"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left_behind(number, tmp_path):
    (tmp_path / "a.dem").write_text(CHAIN)
    pids = tmp_path / "pids"
    command = ["test", "a.dem", "--decoder", stand_in("spawns_and_hangs"), "--workers", "1"]
    main = psutil.Popen(
        [sys.executable, "-m", "qecwitness", *command],
        cwd=tmp_path,
        env=os.environ | {"PID_FILE": str(pids), "TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while not pids.exists() and main.poll() is None:
        time.sleep(0.05)
    family = main.children(recursive=True)
    assert len(family) >= 3
    main.send_signal(number)
    assert b"Traceback" not in main.communicate(timeout=60)[1]
    assert main.returncode not in (0, 1)
    alive = psutil.wait_procs(family, timeout=3)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not list(tmp_path.glob("qecwitness-*"))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "qecwitness", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "stim", "pymatching", "sinter", "z3", "torch"}
