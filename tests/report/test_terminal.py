"""A summary starts with the status, and claims no more than the run showed."""

import pytest
from msgspec.structs import replace

import qecwitness as qw
from qecwitness.mutation import Mutant, Mutation
from qecwitness.rates.results import Rate, Rates
from qecwitness.report.mutation import print_mutation
from qecwitness.report.rates import print_rates
from qecwitness.report.terminal import print_results
from qecwitness.search.results import Finding, Results, Run
from qecwitness.search.review import EXCUSED, NOT_COMPARED

PASSED = Run(
    target="d5.stim",
    subject="mine",
    replays=10,
    exhaustive_weight=2,
    findings=[],
    promise=2,
    seed=0,
    seconds=1,
    distance=5,
    distance_exact=True,
    coverage={"pair mask": (3, 4)},
    counts={EXCUSED: 7},
)
FINDING = Finding(
    kind="miscorrection", stage="decoder", message="Wrong.", fault=[{"detectors": [0]}] * 2
)
FAILED = replace(PASSED, status="failed", findings=[FINDING])


@pytest.fixture
def printed(capsys):
    def text(*runs, **options):
        print_results(Results(runs=list(runs)), **options)
        return capsys.readouterr().out

    return text


def test_the_status_comes_first(printed):
    assert printed(PASSED).startswith("passed: no finding in d5.stim with mine\n")
    assert printed(FAILED).startswith("failed: 1 finding in d5.stim with mine\n")
    assert printed(PASSED, FAILED).startswith("failed: 1 finding in 2 runs (1 failed, 1 passed)")
    refused = Run.untested("a.stim", "mine", qw.InputError("No such file."))
    assert printed(refused) == "refused: a.stim with mine\n  No such file.\n"


@pytest.mark.parametrize("runs", [[PASSED], [PASSED, FAILED]])
def test_coverage_and_counts_need_verbose(runs, printed):
    for figure in ("pair mask: 3 of 4", f"{EXCUSED}: 7"):
        assert figure not in printed(*runs) and figure in printed(*runs, verbose=True)


def test_what_was_sampled_or_not_judged_is_always_said(printed):
    sampled = replace(PASSED, exhaustive_weight=1)
    assert "sampled" not in printed(PASSED) + printed(*[PASSED] * 20)
    assert "only sampled" in printed(sampled)
    assert "only sampled" in printed(replace(PASSED, promised_erasures=4))
    assert "in 1, heavier faults were only sampled" in printed(*[PASSED] * 20, sampled)
    uncompared = replace(PASSED, counts={NOT_COMPARED: 9})
    assert NOT_COMPARED in printed(uncompared) and NOT_COMPARED in printed(uncompared, PASSED)


@pytest.mark.parametrize("lowest", [None, 2, 3])
def test_no_other_lowest_failure_stands_beside_a_witness(lowest, printed):
    """Results of earlier releases hold such weights."""
    assert "Wrong answers" not in printed(replace(FAILED, lowest_failing_weight=lowest))


def test_wrong_answers_that_are_no_finding_say_why(printed):
    assert "weight 1, but were not shown" in printed(replace(FAILED, lowest_failing_weight=1))
    assert "weight 3, where they are allowed" in printed(replace(PASSED, lowest_failing_weight=3))


def test_the_distance_is_shown_by_what_is_known_of_it(printed):
    assert "The distance is 5." in printed(replace(PASSED, coverage={}))
    assert "at most 5" in printed(replace(PASSED, distance_exact=False))
    assert "No fault flips an observable" in printed(replace(PASSED, distance=None, coverage={}))
    assert "distance" not in printed(replace(PASSED, distance=None, distance_exact=False))


def test_a_conformance_finding_shows_its_model(printed):
    [run] = qw.conformance("vacuous", first=True, workers=1).runs
    assert "error(0.01) D0 L0" in printed(run)


def test_a_table_names_a_shared_folder_once(printed):
    text = printed(*(replace(PASSED, target=f"all/d/{name}") for name in ("a/x.stim", "ab/x.stim")))
    assert text.count("all/d/") == 1 and " a/x.stim" in text and " ab/x.stim" in text


def test_rates_and_mutations_start_with_their_status(capsys):
    rate = Rate(target="a", subject="b", scale=1, rate=0.1, interval=(0, 1), method="paths")
    print_rates(Rates(rates=[rate, replace(rate, converged=True)]))
    assert capsys.readouterr().out.startswith("not converged: 2 rates (1 converged, 1 not")
    mutant = Mutant(operator="o", bug_class="c", planted="decoder", site="s", fate="survived")
    print_mutation(Mutation(original=PASSED, mutants=[mutant, replace(mutant, fate="killed")]))
    assert capsys.readouterr().out.startswith("failed: the search found 1 of 2 planted bugs")
