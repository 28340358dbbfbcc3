"""Whole searches, in worker processes."""

import json
import sys
import textwrap
from pathlib import Path

import needles
import pytest
import z3
from pipeline_styles import RIGHT, WRONG
from typer.testing import CliRunner

import qecwitness as qw
from qecwitness.cli.main import build_app
from qecwitness.options import Options
from qecwitness.pipelines.process import control_program
from qecwitness.pipelines.subject import PipelineSubject
from qecwitness.search.driver import Search

EXAMPLES = Path(__file__).parents[2] / "examples" / "pipelines"
EXAMPLE = EXAMPLES / "repetition.py"
FIRST = {"first": True, "replays": 30_000, "workers": 1}


def write(folder, body, code="qw.families.repetition(5)", stages="decode=decode"):
    file = folder / "program.py"
    file.write_text(
        f"import os\nimport qecwitness as qw\n{textwrap.dedent(body)}\n"
        f"pipeline = qw.Pipeline({code}, 'X', {stages})\n"
    )
    return f"{file}:pipeline"


def summary(run):
    return [(found.stage, found.kind, len(found.fault)) for found in run.findings]


@pytest.mark.parametrize("name", ["active_reset", "by_memo", "by_detecting_only", "majority"])
def test_a_right_pipeline_is_exhausted_without_a_finding(name):
    run = qw.test(RIGHT[name], replays=10_000)
    assert run.findings == []
    assert run.exhaustive_weight == run.promise


@pytest.mark.parametrize(
    "name", ["random_bit", "corrects_on_a_branch", "shared_default", "dropped_round"]
)
def test_a_witness_is_minimal_and_replays(name, tmp_path):
    pipeline, expected = WRONG[name]
    run = qw.test(pipeline, first=True, replays=200, out=tmp_path)
    assert summary(run) == [expected]
    again = qw.replay(run.findings[0].witness, pipeline)
    assert (again.stage, again.kind, len(again.fault)) == expected


@pytest.mark.parametrize(
    ("decoder", "trigger", "promise", "atoms"),
    [
        (needles.python_decoder, needles.bits_and, 3, 3),
        (needles.branching_decoder, needles.word_text, None, None),
        (needles.numpy_decoder, needles.bits_filter, 3, 3),
        (needles.numpy_decoder, needles.word_packbits, None, None),
        (needles.numpy_decoder, needles.covers_numpy, None, needles.COVERED),
        (needles.compiled_decoder, needles.qubits_given, 3, 3),
    ],
)
def test_needles_are_found_and_shrunk(decoder, trigger, promise, atoms):
    run = qw.test(needles.make(decoder, trigger, 201, promise), **FIRST)
    (finding,) = run.findings
    assert finding.stage == "decoder"
    assert atoms in (None, len(finding.fault))
    syndrome = [check in finding.syndrome for check in range(200)]
    assert trigger(syndrome, decoder(syndrome))
    if decoder is needles.compiled_decoder:
        assert any("Symbols were lost at needles.py" in note for note in run.notes)


def test_one_wrong_row_of_a_large_table_takes_three_replays(tmp_path):
    body = """
        code = qw.families.repetition(400)
        TABLE = {(): []} | {
            tuple(c for c in (q - 1, q) if 0 <= c < 399): [("X", q)] for q in range(400)
        }
        TABLE[310, 311] = [("X", 310)]

        def decode(syndrome):
            return TABLE[tuple(check for check, bit in enumerate(syndrome) if bit)]
    """
    options = Options(first=True, replays=4, max_weight=1, queries=tmp_path / "queries")
    with PipelineSubject(control_program(write(tmp_path, body, "code")), options) as subject:
        search = Search(subject)
        assert search.run().findings[0].fault == [{"pauli": "X", "qubit": 311}]
    assert search.first_failing[0] == 3
    (query,) = (tmp_path / "queries").glob("*decision-differs.smt2")
    solver = z3.Solver()
    solver.from_file(str(query))
    for atom, expected in ((311, z3.sat), (310, z3.unsat)):
        only = [z3.Bool(f"a{other}") == (other == atom) for other in range(400)]
        fixed = z3.Then("propagate-values", "simplify", "smt").solver()
        fixed.add(*only, solver.assertions())
        assert fixed.check() == expected


@pytest.mark.parametrize(
    ("statement", "kind"), [("while True: pass", "hang"), ("os._exit(3)", "crash")]
)
def test_a_stage_that_hangs_or_dies_is_a_finding(statement, kind, tmp_path):
    body = f"""
        def recover(q, decision):
            for _, qubit in decision:
                if qubit == 3:
                    {statement}
                q.x(qubit)
    """
    target = write(tmp_path, body, stages="recover=recover")
    run = qw.test(target, first=True, replays=100, deadline=0.5)
    assert summary(run) == [("recovery", kind, 1)]
    assert run.findings[0].fault == [{"pauli": "X", "qubit": 3}]


@pytest.mark.parametrize(
    ("body", "stages", "message"),
    [
        ("def decode(:", "decode=decode", "SyntaxError.*line 3"),
        ("qw.Code(['XX', 'ZI'])", "", r"program.py:3: Check 0 \(X0\*X1\) and check 1"),
        ("", "extract=lambda q: [q.peek_z(0)] * 4", "peek_z is refused"),
    ],
)
def test_a_wrong_definition_is_refused_with_its_cause(body, stages, message, tmp_path):
    with pytest.raises(qw.InputError, match=message):
        qw.test(write(tmp_path, body, stages=stages), **FIRST)


def test_the_command_line_reports_the_whole_repair_path(tmp_path):
    arguments = ["test", f"{EXAMPLE}:buggy", "--json", "--out", str(tmp_path)]
    result = CliRunner().invoke(build_app(), arguments)
    assert result.exit_code == 1
    (finding,) = json.loads(result.stdout)["runs"][0]["findings"]
    assert (finding["fault"], finding["syndrome"]) == ([{"pauli": "X", "qubit": 0}], [0])
    assert [(s["name"], s["actual"], s["reference"]) for s in finding["path"]] == [
        ("produced syndrome", "{0}", "{0}"),
        ("consumed syndrome", "{0}", "{0}"),
        ("decision", "X1", "X0"),
        ("recovery", "X1", "X0"),
        ("logical result", "outside the code space", "restored"),
    ]
    assert finding["details"]["bug class"] == "decoder dispatch"
    assert finding["details"]["only this run took"].endswith('return [("X", 1)]')
    assert qw.replay(finding["witness"]).kind == "invalid-correction"


def test_a_stored_witness_of_format_1_still_replays():
    stored = Path(__file__).with_name("witness-1.json")
    assert qw.replay(stored, f"{EXAMPLE}:buggy").stage == "decoder"
    assert qw.replay(stored, f"{EXAMPLE}:pipeline") is None
    with pytest.raises(qw.InputError, match="other checks"):
        qw.replay(stored, RIGHT["no_stage"])


def test_every_mutant_of_the_example_is_killed_at_its_own_stage():
    before = EXAMPLE.read_bytes()
    mutation = qw.mutate(f"{EXAMPLE}:pipeline", seconds=60)
    assert len({mutant.operator for mutant in mutation.mutants}) == 15
    assert all(m.fate == "killed" and m.stage == m.planted for m in mutation.mutants)
    assert max(mutant.replays for mutant in mutation.mutants) <= 4
    assert EXAMPLE.read_bytes() == before


def test_a_mutant_that_no_fault_reaches_is_equivalent(tmp_path):
    (tmp_path / "neighbour.py").write_text("QUBIT = 0\n")
    body = "from neighbour import QUBIT\nrecover = lambda q, d: q.x(*(i + QUBIT for _, i in d))"
    mutation = qw.mutate(write(tmp_path, body, stages="0, recover=recover"), seconds=60)
    fates = [mutant.fate for mutant in mutation.mutants]
    assert fates == ["not applicable"] * 12 + ["equivalent"] * 3


def test_a_failing_original_is_not_mutated():
    mutation = qw.mutate(f"{EXAMPLE}:buggy")
    assert (mutation.mutants, mutation.exit_status) == ([], 1)


@pytest.mark.parametrize(
    ("ending", "weight"),
    [
        ("os.abort()", 0),
        ("import sys; sys.exit(3)", 0),
        ("import atexit; atexit.register(os.abort)", 0),
        ("import sys; decode = lambda s: sys.exit(3) if any(s) else []", 1),
    ],
    ids=["abort on import", "exit on import", "abort at teardown", "exit in a stage"],
)
def test_a_pipeline_dies_as_a_decoder_does(ending, weight, tmp_path):
    target = write(tmp_path, ending, stages="decode=globals().get('decode')")
    run = qw.test(target, replays=100, first=True, out=tmp_path)
    assert summary(run) == [("decoder", "crash", weight)]
    assert qw.replay(run.findings[0].witness).kind == "crash"
    assert qw.replay(run.findings[0].witness, write(tmp_path, "", stages="")) is None


def test_a_pipeline_runs_under_another_python_in_every_interface(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nOLD=1 exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    body = "decode = (lambda s: None) if 'OLD' in os.environ else None"
    target, options = write(tmp_path, body), {"replays": 100, "out": tmp_path}
    assert qw.test(target, **options).status == "passed"
    runs = qw.campaign({"a": target, "b": target}, python=python, **options).runs
    assert [run.status for run in runs] == ["failed", "failed"]
    assert qw.replay(runs[0].findings[0].witness, python=python).kind == "unhandled"
