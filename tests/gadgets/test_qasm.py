"""OpenQASM and Qiskit circuits as targets."""

import json

import pytest
from models import ROOT, cli

import qecwitness as qw

qiskit = pytest.importorskip("qiskit")

LOOP = (ROOT / "examples" / "gadgets" / "cat.qasm").read_text()
CAT = """OPENQASM 2.0;
include "qelib1.inc";
gate grow a, b, c {
  cx a, b; cx b, c;  // a comment; with a semicolon
}
qreg data[4]; qreg verifier[1]; creg differ[1];
u2(0, pi) data[0];
grow data[0], data[1], data[2];
cx data[2], data[3];
barrier data;
cx data[0], verifier[0];
cx data[3], verifier[0];
measure verifier -> differ;
"""


def run_text(text, folder, **options):
    (folder / "mine.qasm").write_text(text)
    return qw.test(folder / "mine.qasm", workers=1, **options)


def test_a_finding_has_its_line_and_replays_until_the_file_is_fixed(tmp_path):
    file = tmp_path / "mine.qasm"
    broken = CAT.replace("cx data[3], verifier", "cx data[1], verifier")
    file.write_bytes(b"\xef\xbb\xbf" + broken.replace("\n", "\r\n").encode())
    done = cli("test", "mine.qasm", "--max-weight", 1, "--json", cwd=tmp_path)
    [finding] = json.loads(done.stdout)["runs"][0]["findings"]
    assert finding["kind"] == "spread" and finding["fault"][0]["line"] in (8, 9)
    assert cli("replay", finding["witness"], cwd=tmp_path).returncode == 1
    file.write_text(CAT)
    assert qw.replay(tmp_path / finding["witness"]) is None
    assert qw.test(file, workers=1).status == "passed"


def test_a_loop_repeats_until_success(tmp_path):
    assert run_text(LOOP, tmp_path).status == "passed"
    [finding] = run_text(LOOP.replace("cx data[3], v", "cx data[1], v"), tmp_path).findings
    assert finding.kind == "spread" and 11 <= finding.fault[0]["line"] <= 16


@pytest.mark.parametrize(("fixed", "status"), [(1, "passed"), (2, "failed")])
def test_a_random_result_that_a_condition_reads_is_no_rejection(fixed, status, tmp_path):
    text = f"""OPENQASM 2.0; include "qelib1.inc"; qreg q[3]; qreg a[1]; creg c[1];
    h q[0]; h q[1]; cx q[0], a[0]; cx q[1], a[0]; measure a -> c; if (c == 1) x q[{fixed}];"""
    assert run_text(text, tmp_path, max_weight=0).status == status


def test_a_qiskit_circuit_with_expressions_and_any_clifford():
    from qiskit.circuit.classical import expr

    def circuit(end):
        registers = (
            qiskit.QuantumRegister(4),
            qiskit.QuantumRegister(1),
            qiskit.ClassicalRegister(2),
        )
        made = qiskit.QuantumCircuit(*registers)
        made.x(4)
        made.measure([4, 4], [0, 1])
        with made.while_loop(expr.logic_or(made.clbits[0], made.clbits[1])):
            made.reset(range(5))
            made.ry(3.141592653589793 / 2, 0)
            for pair in [(0, 1), (1, 2), (2, 3), (0, 4), (end, 4)]:
                made.cx(*pair)
            made.measure([4, 4], [0, 1])
            made.sx(range(4))
            made.sxdg(range(4))
        return made

    assert qw.test(circuit(3), workers=1, max_weight=0).status == "passed"
    assert qw.test(circuit(1), workers=1).status == "failed"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CAT.replace("barrier data", "t data[1]"), "line 10, has t, which is not a Clifford"),
        (CAT.replace("cx b, c;", "ccx a, b, c;"), "line 8, has ccx"),
        (LOOP.replace("  h data", "  rz(0.3) data"), r"line 13, has rz\(0.3\)"),
        (CAT.replace("barrier", "nothing"), "line 10,.*nothing"),
        (LOOP.replace("h data[0];", "h data[0"), "line 1[34]"),
        (CAT.replace("cx data[3], verifier[0];\nmeasure verifier -> differ;", ""), "entangled"),
        (LOOP.replace("while (differ[0]) {", "while (differ[0]) {}\nif (differ[0]) {"), "not end"),
        ("", "is empty"),
    ],
)
def test_bad_circuits_name_their_cause(text, cause, tmp_path):
    with pytest.raises(qw.InputError, match=cause):
        run_text(text, tmp_path)
