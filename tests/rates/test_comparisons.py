"""Comparisons, costs, and the ways to ask for a rate."""

import json
import shlex
import shutil

import pytest
from models import ROOT, cli, memory, neighbouring_detectors, repetition, stand_in
from stand_ins import WrongWhenAllFire, matching

import qecwitness as qw
from qecwitness.rates.results import Cost, Rate
from qecwitness.report.rates import cost_text

CORRELATED = "pymatching-correlated"


def test_a_paired_ratio_and_a_fault_on_which_the_decoders_differ():
    results = qw.compare(
        memory(distance=5, p=0.002), ["pymatching", CORRELATED, matching], workers=1
    )
    better, same = results.comparisons
    assert better.interval[0] < better.ratio < better.interval[1] < 1
    assert len(better.fault) in (2, 3) and better.wrong
    assert (same.ratio, *same.interval) == pytest.approx((1, 1, 1), abs=1e-4) and not same.fault


def test_the_printed_command_prices_the_finding(tmp_path):
    memory(p=1e-4).to_file(tmp_path / "d 3.stim")
    done = cli("test", "d 3.stim", "--decoder", CORRELATED, "--replays", 3000, cwd=tmp_path)
    _, *words = shlex.split(done.stdout.splitlines()[-1].partition(": ")[2])
    priced = cli(*words, "--json", cwd=tmp_path)
    [rate] = json.loads(priced.stdout)["rates"]
    [cost] = rate["costs"]
    assert (priced.returncode, cost["witnesses"]) == (0, [words[-1]])
    # What is left is about the rate of plain matching, which has no such finding.
    plain = qw.rate(tmp_path / "d 3.stim", workers=1).rate
    assert rate["rate"] > 3 * plain and 0.5 * plain < cost["if_fixed"] < 1.5 * plain


def test_findings_are_ranked_by_probability():
    def make(dem):
        decode = matching(dem)

        def answer(events):
            assert events.sum() != 3 or not events[2]
            return decode(events) ^ (events.sum() == 1)

        return answer

    run = qw.test(memory(), make, replays=3000, workers=1)
    chances = [finding.probability for finding in run.findings]
    assert len(chances) > 1 and chances == sorted(chances, reverse=True) and chances[-1] > 0


@pytest.mark.parametrize("seed", range(3))
def test_bursts_find_a_bug_that_needs_three_neighbouring_faults(seed):
    dem = memory(distance=11, rounds=4).detector_error_model(decompose_errors=True)
    trigger = neighbouring_detectors(dem, 3, seed)
    run = qw.test(dem, WrongWhenAllFire(trigger), first=True, replays=600_000, workers=1)
    assert set(trigger) <= set(run.findings[0].syndrome)


def test_the_assertion():
    circuit = memory(distance=5, p=0.002)
    assert qw.assert_rate(circuit, CORRELATED, below=2e-3, no_worse_than="pymatching").converged
    with pytest.raises(AssertionError, match="not shown to be below"):
        qw.assert_rate(circuit, below=1e-4)
    with pytest.raises(AssertionError, match="times as often"):
        qw.assert_rate(circuit, no_worse_than=CORRELATED)
    with pytest.raises(AssertionError, match="crash"):
        qw.assert_rate(repetition(), stand_in("segfaults"), below=1)
    with pytest.raises(qw.InputError, match="Nothing to assert"):
        qw.assert_rate(circuit)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--rel-error", "0.0001", "--seconds", "1"], 3),
        (["--decoder", stand_in("raises")], 1),
        (["--scale", "0"], 2),
        (["--witness", "absent.json"], 2),
        (["--decoder", "absent"], 2),
    ],
)
def test_exit_statuses(arguments, status, tmp_path):
    done = cli("rate", ROOT / "examples" / "surface_d3.stim", *arguments, cwd=tmp_path)
    assert done.returncode == status, done.stderr


def test_several_targets_give_a_suppression_and_a_plot(tmp_path):
    for distance in (3, 5):
        repetition(distance).to_file(tmp_path / f"<b>{distance}.stim")
    options = ["--scale", 1, "--scale", 3, "--json", "--html", "rates.html"]
    results = json.loads(cli("rate", ".", *options, cwd=tmp_path).stdout)
    rates = {(rate["distance"], rate["scale"]): rate["rate"] for rate in results["rates"]}
    for step in results["suppression"]:
        assert step["factor"] == pytest.approx(rates[3, step["scale"]] / rates[5, step["scale"]])
    assert len(results["suppression"]) == 2
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.goto((tmp_path / "rates.html").as_uri())
        assert page.locator("svg circle").count() == 4
        assert "<b>3.stim" in page.locator("table").first.inner_text()
        assert page.locator("b, script").count() == 0


@pytest.mark.parametrize(
    ("if_fixed", "said"),
    [(0, "to about 0.002 or less"), (0.02, "to 0.02, give or take 0.002"), (0.04, "costs nothing")],
)
def test_a_cost_is_stated_no_more_exactly_than_it_is_known(if_fixed, said):
    rate = Rate(target="c.stim", subject="mine", scale=1, rate=0.04)
    assert said in cost_text(
        rate, Cost(kind="miscorrection", if_fixed=if_fixed, margin=0.002), "it"
    )
