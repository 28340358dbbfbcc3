"""With a baseline, a run fails only on what is new."""

import runpy

import pytest
from models import ROOT, cli

import qecwitness as qw

CHAIN = "error(0.01) D0 L0\n" + "".join(f"error(0.01) D{d} D{d + 1}\n" for d in range(3))
DECODER = """{padding}
import pymatching

def make(dem):
    matching = pymatching.Matching(dem)

    def decode(events):
        fired = events.nonzero()[0].tolist()
        if fired == {raises}:
            raise KeyError
        if fired == {raises_too}:
            raise KeyError
        return matching.decode(events) ^ (fired == {wrong})

    return decode
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "chain.dem").write_text(f"{CHAIN}error(0.01) D3\n")

    def run(padding=0, raises=None, raises_too=None, wrong=None, **options):
        source = DECODER.format(**locals() | {"padding": "\n" * padding})
        (tmp_path / "mine.py").write_text(source)
        options = {"out": tmp_path / "out", "replays": 300, "workers": 1} | options
        return qw.test(tmp_path / "chain.dem", f"{tmp_path}/mine.py:make", **options)

    return run


def test_a_problem_stays_known_when_lines_move_and_a_like_one_is_new(run, tmp_path):
    [accepted] = run(raises=[0, 1]).findings
    options = {"baseline": tmp_path / "out", "first": True}
    moved = run(padding=2, raises=[0, 1], **options)
    assert (moved.status, len(moved.known), moved.fixed) == ("passed", 1, [])
    for _ in range(2):  # the new witness does not join the accepted ones
        [new] = run(raises=[0, 1], raises_too=[2, 3], **options).findings
        assert new.syndrome == [2, 3]
    assert run(**options).fixed == [accepted.witness]
    done = cli(
        "test",
        "chain.dem",
        "--decoder",
        "mine.py:make",
        "--baseline",
        "out",
        "--replays",
        99,
        cwd=tmp_path,
    )
    assert done.returncode == 0 and "now passes" in done.stdout


def test_a_wrong_answer_is_new_only_on_a_lighter_fault(run, tmp_path):
    [accepted] = run(wrong=[0, 2]).findings
    assert len(accepted.fault) == 2
    (tmp_path / "out").rename(known := tmp_path / "known")
    assert run(wrong=[0, 2], seed=1, baseline=known).status == "passed"
    assert run(wrong="fired and fired in ([0, 2], [1, 3])", baseline=known).status == "passed"
    assert run(wrong="fired and fired in ([0, 2], [1, 2])", baseline=known).status == "failed"
    with pytest.raises(qw.InputError, match="no folder"):
        run(baseline=tmp_path / "missing")


def test_assert_correct_takes_a_baseline_for_a_gadget_too(tmp_path):
    gadget = runpy.run_path(ROOT / "examples" / "gadgets" / "flag.py")["wrong_hook"]
    with pytest.raises(AssertionError):
        qw.assert_correct(gadget, out=tmp_path)
    [run] = qw.assert_correct(gadget, out=tmp_path, baseline=tmp_path)
    assert run.known and run.exhaustive_weight == 1
