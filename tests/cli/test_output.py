"""Nothing of the user's is overwritten, and no trouble of ours looks like a finding."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import stim
from models import CHAIN, ROOT, cli, repetition, stand_in

import qecwitness as qw

QUICK = ["--replays", "100", "--workers", "1"]


def run(folder, *arguments, before="", **options):
    program = f"{before}\nfrom qecwitness.cli.main import main\nmain()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", program, *arguments], cwd=folder, **options)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "chain.dem").write_text(CHAIN)
    return tmp_path


@pytest.mark.parametrize("name", ["chain.dem", "notes.html", "link.html"])
def test_a_report_replaces_only_a_report(name, folder):
    (folder / "notes.html").write_text("<!doctype html><title>mine</title>")
    (folder / "link.html").symlink_to("chain.dem")
    before = (folder / name).read_text()
    done = cli("test", "chain.dem", "--html", name, *QUICK, cwd=folder)
    assert (done.returncode, done.stdout, (folder / name).read_text()) == (2, "", before)


def test_solver_queries_replace_only_queries(tmp_path):
    options = {"queries": tmp_path, "replays": 50}
    for _ in range(2):
        qw.test(f"{ROOT}/examples/pipelines/repetition.py:pipeline", **options)
    (mine := min(tmp_path.iterdir())).write_text("(check-sat)")
    with pytest.raises(qw.InputError, match="did not write it"):
        qw.test(f"{ROOT}/examples/pipelines/repetition.py:pipeline", **options)
    assert mine.read_text() == "(check-sat)"


def test_a_witness_never_takes_the_name_of_another_script(folder):
    (folder / "chain-miscorrection-1.py").write_text("mine")
    options = {"out": folder, "replays": 100, "workers": 1}
    found = [qw.test(folder / "chain.dem", "vacuous", **options).findings[0] for _ in range(2)]
    assert {Path(finding.script).name for finding in found} == {"chain-miscorrection-2.py"}
    assert (folder / "chain-miscorrection-1.py").read_text() == "mine"


def test_a_saved_witness_of_another_circuit_fails_no_test(tmp_path):
    options = {"out": tmp_path, "replays": 2000}
    with pytest.raises(AssertionError):
        qw.assert_correct(repetition(), stand_in("miscorrects"), **options)
    qw.assert_correct(
        stim.DetectorErrorModel(CHAIN + "detector D10"), stand_in("miscorrects"), **options
    )
    with pytest.raises(AssertionError, match="the saved witness"):
        qw.assert_correct(repetition(), stand_in("miscorrects"), **options)


def test_one_bad_witness_stops_only_its_own_replay(folder):
    done = cli("replay", "chain.dem", ROOT / "tests/formats/decoder-1.json", cwd=ROOT)
    assert (done.returncode, done.stderr.count("error:")) == (1, 1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_full_disk_is_one_error_line(form, folder):
    with open("/dev/full", "w") as full:
        done = run(folder, "test", "chain.dem", *QUICK, *form, stdout=full)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)


def test_a_reader_that_leaves_early_changes_no_status_and_loses_no_report(folder):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["test", "chain.dem", "--decoder", "vacuous", "--html", "r.html", *QUICK]
    done = run(folder, *arguments, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr, (folder / "r.html").exists()) == (1, b"", True)


def test_a_bug_of_ours_exits_4(folder):
    done = run(folder, "distance", "chain.dem", before="import numpy\ndel numpy.bincount")
    assert done.returncode == 4
    assert b"a bug in qecwitness" in done.stderr


def test_error_lines_pass_no_escapes(folder):
    (folder / "a\x1b[2J.stim").write_text("BAD \x1b]0;title\x07")
    done = run(folder, "test", "a\x1b[2J.stim")
    assert (done.returncode, b"\x1b" in done.stderr) == (2, False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_names_in_any_encoding_reach_every_output(folder):
    name = os.fsdecode(b"caf\xe9") + "\N{GREEK SMALL LETTER LAMDA}.dem"
    (folder / name).write_text(CHAIN)
    arguments = ["test", name, "chain.dem", "--decoder", "vacuous", "--html", "r.html", *QUICK]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert run(folder, *arguments, env=ascii_only).returncode == 1
    [finding] = json.loads(run(folder, *arguments, "--json").stdout)["runs"][0]["findings"]
    assert run(folder, "replay", finding["witness"], env=ascii_only).returncode == 1
