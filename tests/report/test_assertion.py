import subprocess
import sys
from pathlib import Path

import pytest
from models import ROOT

import qecwitness as qw


def test_the_assertion_prints_the_witness_and_replays_it_first(tmp_path):
    circuit = ROOT / "examples" / "surface_d3.stim"
    template = (
        "import qecwitness as qw, pymatching\n"
        "def make(dem):\n"
        "    decode = pymatching.Matching(dem).decode\n"
        "    return lambda events: decode(events) ^ {}\n"
        "def test_mine():\n"
        f"    qw.assert_correct({str(circuit)!r}, make, replays={{}})\n"
    )

    def run_pytest(bug, replays):
        (tmp_path / "test_mine.py").write_text(template.format(bug, replays))
        command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "inconclusive" in run_pytest("events[7]", 2).stdout
    found = run_pytest("events[7]", 1000)
    assert (found.returncode, "first divergence" in found.stdout) == (1, True)
    assert "the saved witness" in run_pytest("events[7]", 2).stdout
    assert run_pytest("0", 1000).returncode == 0


def test_a_pipeline_given_as_a_path_replays_the_witnesses_of_its_object(tmp_path):
    """Releases have always kept both in the folder `<test>.pipeline`."""
    target = Path(f"{ROOT}/examples/pipelines/repetition.py:buggy")
    scope = {"qw": qw, "target": target}
    check = compile("qw.assert_correct(target)", tmp_path / "test_mine.py", "exec")
    with pytest.raises(AssertionError, match="invalid-correction"):
        exec(check, scope)
    [folder] = (tmp_path / "witnesses").iterdir()
    assert folder.suffix == ".pipeline"
    with pytest.raises(AssertionError, match="the saved witness"):
        exec(check, scope)
