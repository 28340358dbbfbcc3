"""Gadgets as users call them: verdicts, witnesses, and the code that shortcuts must not fool."""

import json
import os
import random
import runpy
import shutil
from functools import partial

import numpy as np
import pytest
import stim
from models import ROOT, cli

import qecwitness as qw

EXAMPLES = ROOT / "examples" / "gadgets"
FLAG, SHOR = (runpy.run_path(EXAMPLES / name) for name in ("flag.py", "shor.py"))
CODE, correct = FLAG["CODE"], FLAG["correct"]
CAT = qw.Code(["Z0*Z1", "Z1*Z2", "Z2*Z3"])


def tested(run, code=CODE, prepares=None, idle=False, **options):
    return qw.test(qw.Gadget(code, run, 1, prepares=prepares, idle=idle), workers=1, **options)


tested.__test__ = False


def summary(run):
    return [(finding.kind, len(finding.fault)) for finding in run.findings] or run.status


def cat(q):
    q.reset(0, 1, 2, 3, 4)
    q.h(0)
    q.cx(0, 1, 1, 2, 2, 3, 0, 4, 3, 4)


def test_a_witness_is_told_replayed_reported_and_passes_once_fixed(tmp_path):
    mine = shutil.copy(EXAMPLES / "flag.py", tmp_path / "mine.py")
    done = cli("test", "mine.py:wrong_hook", "--json", "--html", "report.html", cwd=tmp_path)
    [finding] = json.loads(done.stdout)["runs"][0]["findings"]
    [atom], lines = finding["fault"], mine.read_text().splitlines()
    assert (done.returncode, finding["kind"]) == (1, "miscorrection")
    assert "(ANCILLA, qubit)" in lines[atom["line"] - 1] and atom["gate"][:2] in ("CX", "CZ")
    path = {step["name"]: step["actual"] for step in finding["path"]}
    assert "M 8 gave 1" in path["call 0: changed results"]
    assert path["error left"].count("*") == 2 and path["call 0: correction"]
    assert 'for each in "XZ"' in finding["details"]["Branches"]
    assert atom["gate"] in (tmp_path / "report.html").read_text()
    assert cli("replay", finding["witness"], cwd=tmp_path).returncode == 1
    mine.write_text(mine.read_text().replace("hook_starts=3", "hook_starts=2"))
    assert cli("replay", finding["witness"], cwd=tmp_path).returncode == 0


def test_assert_correct_keeps_a_witness_as_a_regression(tmp_path):
    with pytest.raises(AssertionError, match="logical error"):
        qw.assert_correct(qw.Gadget(CODE, lambda q: correct(q, 3)), out=tmp_path)
    with pytest.raises(AssertionError, match="the saved witness"):
        qw.assert_correct(qw.Gadget(CODE, lambda q: correct(q, 3)), out=tmp_path)
    [run] = qw.assert_correct(qw.Gadget(CODE, correct), out=tmp_path)
    assert run.exhaustive_weight == 1 and not run.notes


def test_two_faults_are_proved_and_a_round_too_few_is_found():
    code = qw.families.rotated_surface(3)
    assert qw.test(SHOR["cat_state"](8, 3), workers=1).exhaustive_weight == 3
    hasty = SHOR["correction"](code, 1, SHOR["lookup"](code), agreeing=1)
    assert summary(qw.test(hasty, workers=1, first=True)) == [("miscorrection", 1)]
    once = qw.Gadget(
        qw.Code([f"Z{i}*Z{i + 1}" for i in range(5)]),
        partial(SHOR["attempt_cat"], cat=range(6), verifier=6, checks=1),
        2,
        prepares=["X" * 6],
    )
    assert summary(qw.test(once, workers=2)) == [("spread", 2)]


def test_an_error_that_stays_is_no_logical_error():
    assert summary(tested(lambda q: None)) == [("invalid-correction", 1)]


def test_the_strict_rule_counts_x_and_z_together():
    def run(q):
        q.reset(0, 1)
        q.h(0)
        q.cz(1, 0)

    assert summary(tested(run, qw.Code(["XI", "IZ"]), [])) == "passed"
    assert summary(tested(run, qw.Code(["XI", "IZ"]), [], strict=True)) == [("spread", 1)]


@pytest.mark.parametrize(
    ("kind", "act"),
    [
        ("unhandled", lambda q: {}[0]),
        ("crash", lambda q: os.abort()),
        ("hang", lambda q: all(iter(lambda: not q.measure(9), None))),
        ("hang", lambda q: [None for _ in iter(int, 1) if False]),
    ],
)
def test_what_only_a_fault_leads_to_is_found_with_its_fault(kind, act, tmp_path):
    def run(q):
        cat(q)
        return not q.measure(4) or act(q)

    [finding] = tested(run, CAT, ["XXXX"], deadline=1.5, out=tmp_path).findings
    assert (finding.kind, len(finding.fault)) == (kind, 1) and finding.fault[0]["line"]


def test_a_rare_pattern_of_random_results_is_found_and_kept_in_the_witness(tmp_path):
    def run(q):
        q.reset_x(*range(9, 17))
        if q.measure_many(*range(9, 17)) == [1, 0, 1, 1, 0, 0, 1, 0]:
            q.x(0, 1, 2, 3, 4, 5, 6)
        correct(q)

    gadget = qw.Gadget(CODE, run, 0)
    [finding] = qw.test(gadget, workers=1, out=tmp_path).findings
    assert (finding.kind, finding.fault) == ("miscorrection", [])
    assert qw.replay(finding.witness, gadget).kind == "miscorrection"


def test_repeating_until_a_coin_falls_is_no_hang_and_is_said_to_be_sampled():
    def run(q):
        q.reset_x(5)
        while q.measure(5):
            q.reset_x(5)
        cat(q)
        return not q.measure(4)

    run = tested(run, CAT, ["XXXX"])
    assert run.status == "passed" and "only sampled" in run.notes[0]


def test_state_in_python_is_carried_and_never_shared_wrongly():
    class Controller:
        def __init__(self, forgets):
            self.hook, self.forgets = 2, forgets

        def run(self, q):
            q.reset(9)
            alarm = q.measure(9)
            correct(q, self.hook)
            self.hook = 3 if alarm and not self.forgets else self.hook

    mode = []

    def helper(q):
        correct(q, 3 if mode else 2)

    def sets_a_mode(q):
        q.reset(9)
        if q.measure(9):
            mode.append(1)
        helper(q)

    assert summary(tested(Controller(True).run)) == "passed"
    assert summary(tested(Controller(False).run)) == [("miscorrection", 2)]
    assert summary(tested(sets_a_mode)) == [("miscorrection", 2)]


@pytest.mark.parametrize(("index", "expected"), [(-1, "passed"), (0, [("spread", 1)])])
def test_the_record_reads_as_on_stim(index, expected):
    def check(q):
        q.do(stim.Circuit("M 4"))

    def run(q):
        q.measure(5)
        cat(q)
        check(q)
        return not q.current_measurement_record()[index]

    assert summary(tested(run, CAT, ["XXXX"])) == expected


@pytest.mark.parametrize(("target", "expected"), [(1, "passed"), (5, [("spread", 0)])])
def test_feedback_and_product_measurements(target, expected):
    circuit = stim.Circuit(f"RX 0 1\nMPP Z0*Z1\nCX rec[-1] {target}")
    assert summary(tested(lambda q: q.do(circuit), qw.Code(["ZZ"]), ["XX"])) == expected


def test_arrays_tables_and_fresh_answers_are_not_shared_between_runs():
    ends = np.array([0, 3])

    def verify(q):
        q.reset(4)
        for qubit in ends:
            q.cx(qubit, 4)
        return [q.measure(4)]

    def run(q):
        cat(q)
        results = verify(q)
        return not results.pop() and not verify(q).pop()

    assert summary(tested(run, CAT, ["XXXX"])) == "passed"


def test_a_list_that_a_helper_fills_is_the_callers_own():
    def verify(q, results):
        results.append(q.measure(4))

    def run(q):
        cat(q)
        verify(q, results := [])
        return not any(results)

    assert summary(tested(run, CAT, ["XXXX"])) == "passed"
    assert summary(tested(lambda q: (cat(q), verify(q, [])), CAT, ["XXXX"])) == [("spread", 1)]


def test_an_idle_fault_strikes_a_qubit_that_was_just_measured():
    def run(q):
        q.h(0)
        q.measure(4)
        q.cx(0, 1, 1, 2, 2, 3, 0, 5, 3, 5)
        if q.measure(5):
            return False
        if not q.measure(4) and not q.measure(6) and q.measure(4) and q.measure(4):
            raise ValueError
        return True

    assert summary(tested(run, CAT, ["XXXX"])) == "passed"
    assert summary(tested(run, CAT, ["XXXX"], idle=True)) == [("unhandled", 1)]


def test_code_that_cannot_be_run_twice_alike_does_not_pass():
    def run(q):
        q.z(*random.sample(range(9, 40), 3))
        correct(q)

    run = tested(run)
    assert run.status == "inconclusive" and "same results" in run.notes[-1]


def test_too_small_a_budget_is_no_pass():
    assert qw.test(SHOR["steane"], replays=20, workers=1).status == "inconclusive"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: qw.Gadget(["ZZ"], correct), "not a Code"),
        (lambda: qw.Gadget(CAT, lambda: None), r"run\(q\)"),
        (lambda: qw.Gadget(CAT, cat, prepares="XXXX"), "not a list"),
        (lambda: qw.Gadget(CAT, cat, prepares=["X0"]), "anticommute"),
        (lambda: qw.Gadget(CAT, cat, prepares=["Z7"]), "qubits 0 to 3"),
        (lambda: qw.Gadget(CAT, lambda q: (yield)), "plain function"),
        (lambda: tested(lambda q: q.peek_z(0)), "peek_z is refused"),
        (lambda: qw.test(FLAG["gadget"], "pymatching"), "decodes by itself"),
    ],
)
def test_bad_definitions_name_their_cause(make, cause):
    with pytest.raises(qw.InputError, match=cause):
        make()


def test_mutate_plants_bugs_that_the_search_finds(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import qecwitness as qw\n"
        "def run(q):\n"
        "    q.h(0)\n"
        "    q.cx(0, 1, 1, 2, 2, 3, 0, 4, 3, 4)\n"
        "    return not q.measure(4)\n"
        "gadget = qw.Gadget(qw.Code(['ZZII', 'IZZI', 'IIZZ']), run, prepares=['XXXX'])\n"
    )
    shares = []
    mutation = qw.mutate(f"{tmp_path}/mine.py:gadget", progress=lambda done, _: shares.append(done))
    fates = {mutant.operator: mutant.fate for mutant in mutation.mutants}
    assert (len(shares), shares[-1]) == (len(fates), 1)
    assert fates["ignore result"] == fates["drop basis change"] == "killed"
    assert fates["repeat only once"] == "not applicable"


def test_a_preparation_that_is_wrong_with_no_fault_is_told_so():
    def run(q, accepts):
        q.x(0, 2)
        return not q.measure(2) or accepts

    code = qw.Code(["Z0*Z1"])
    rejecting, accepting = (
        qw.test(qw.Gadget(code, lambda q, a=accepts: run(q, a), 1, prepares=["Z0"])).findings[0]
        for accepts in (False, True)
    )
    assert "gave 1" in rejecting.details["Results of 1"]
    assert "not the wanted state: it has the error X0" in accepting.message


def test_a_code_that_cannot_keep_the_promise_is_named_as_the_cause():
    run = qw.test(qw.Gadget(qw.Code(["Z0*Z1", "Z1*Z2"]), lambda q: None))
    assert any("a code of distance 1 cannot" in note for note in run.notes)
