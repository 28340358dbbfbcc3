"""The lint of `distance`, and the gates that it blames."""

import json

import pytest
import stim
from models import cli, memory

import qecwitness as qw
from qecwitness.circuits.missing_detectors import keeping_the_graph

END = "\nM(0.1) 9\nOBSERVABLE_INCLUDE(0) rec[-1]"


def lint(target, **options):
    return {each.kind: each.items for each in qw.distance(target, **options).lint}


@pytest.mark.parametrize(("distance", "rounds"), [(2, 2), (3, 1), (3, 4), (5, 3)])
@pytest.mark.parametrize(
    "task",
    [
        "repetition_code:memory",
        *(f"surface_code:{u}rotated_memory_{basis}" for u in ("", "un") for basis in "xz"),
    ],
)
def test_generated_circuits_pass_even_strictly(task, distance, rounds):
    audit = qw.distance(memory(task, distance, rounds), expect=distance, strict=True)
    assert audit.status == "passed"
    assert {each.kind for each in audit.lint} <= {"noiseless-idle", "unused-measurement"}


@pytest.mark.parametrize(
    ("text", "kind", "items"),
    [
        ("M 0", "measurement", ["M 0"]),
        ("M(0.1) 0", "measurement", None),
        ("X_ERROR(0.1) 0\nM 0 1", "measurement", ["M 1"]),
        ("TICK\nX_ERROR(0.1) 0\nTICK\nM 0", "measurement", None),
        ("H 0\nDEPOLARIZE1(0.1) 0\nTICK\nM 0", "measurement", ["M 0"]),
        ("CX 0 1\nDEPOLARIZE2(0.1) 0 1\nM 1", "measurement", ["M 1"]),
        ("CX 0 1\nDEPOLARIZE2(0.1) 0 1\nX_ERROR(0.1) 1\nM 1", "measurement", None),
        ("MPP Z0*Z1", "measurement", ["MPP 0 1"]),
        ("H 0 1\nDEPOLARIZE1(0.1) 1", "one-qubit-gate", ["H 0"]),
        ("DEPOLARIZE1(0.1) 0\nH 0", "one-qubit-gate", None),
        ("R 0 1\nX_ERROR(0.1) 0\nX_ERROR(0) 1", "one-qubit-gate", ["R 1"]),
        ("CX[tag] 0 1 2 3\nDEPOLARIZE2(0.1) 0 1", "two-qubit-gate", ["CX 2 3"]),
        ("H 0 1\nDEPOLARIZE1(0.1) 0 1\nTICK\nH 1\nTICK\nH 0", "idle", ["0"]),
        ("H 0 1\nTICK\nH 1\nZ_ERROR(0.1) 0\nTICK\nH 0", "idle", None),
        ("H 0 1\nTICK\nH 1\nTICK\nR 0", "idle", None),
        ("H 0 1\nTICK\nTICK\nH 0", "idle", None),
    ],
)
def test_missing_noise(text, kind, items):
    circuit = stim.Circuit(text + END)
    assert lint(circuit).get(f"noiseless-{kind}") == items
    assert f"noiseless-{kind}" not in lint(circuit, allow_noiseless_gates=True)


def test_redundant_detectors_and_unused_measurements():
    circuit = stim.Circuit("""
        M(0.1) 0 1 2 3 4
        MPAD 0
        CX rec[-2] 5
        DETECTOR rec[-6] rec[-5]
        DETECTOR rec[-5] rec[-4]
        DETECTOR rec[-5] rec[-6]
        DETECTOR rec[-6] rec[-4]
        OBSERVABLE_INCLUDE(0) rec[-6]
    """)
    redundant = {"duplicate-detector": ["D2 = D0"], "dependent-detector": ["D3 = D0 + D1"]}
    assert lint(circuit) == redundant | {"unused-measurement": ["3"]}
    assert lint(circuit.detector_error_model()) == redundant


def test_a_decomposition_that_loses_distance_fails_only_strictly(tmp_path):
    chain = "error(0.1) D0 L0\nerror(0.1) D0 D1\nerror(0.1) D1 D2\nerror(0.1) D2\nerror(0.1) D3\n"
    assert not lint(stim.DetectorErrorModel(chain + "error(0.1) D0 D1 ^ D3"))
    (tmp_path / "bad.dem").write_text(chain + "error(0.1) D0 ^ D4")
    assert qw.distance(tmp_path / "bad.dem", expect=4).status == "passed"
    done = cli("distance", "bad.dem", "--strict", "--json", cwd=tmp_path)
    [found] = json.loads(done.stdout)["lint"]
    assert (done.returncode, found["kind"]) == (1, "decomposition")
    assert sorted(found["items"]) == ["D0", "D0 L0"]


def with_bad_order(circuit, ancilla):
    """Swaps an X check's middle two CX, and gives both. All checks still commute as they did."""
    lines = str(circuit.flattened()).split("\n")
    layers = [k for k, line in enumerate(lines) if line.startswith("CX")]
    for second, third in zip(layers[1::4], layers[2::4], strict=True):
        gates = []
        for k in (second, third):
            words = lines[k].split()[1:]
            pairs = [f"{a} {b}" for a, b in zip(words[::2], words[1::2], strict=True)]
            gates += [pair for pair in pairs if pair.startswith(f"{ancilla} ")]
            rest = " ".join(pair for pair in pairs if pair not in gates)
            lines[k], lines[k + 1] = f"CX {rest}", f"DEPOLARIZE2(0.001) {rest}"
        for gate in gates[::-1]:
            lines[second + 1] += f"\nTICK\nCX {gate}\nDEPOLARIZE2(0.001) {gate}"
    return stim.Circuit("\n".join(lines)), {f"CX {gate}" for gate in gates}


@pytest.mark.parametrize("distance", [3, 5])
def test_the_top_gates_are_those_of_the_bad_order(distance):
    good = memory(distance=distance, rounds=3)
    lines = [line for line in good.flattened() if line.name == "CX"][:4]
    controls = [{target.value for target in line.targets_copy()[::2]} for line in lines]
    checks = next(line for line in good if line.name == "H").targets_copy()
    ancillas = set.intersection(*controls, {target.value for target in checks})
    assert ancillas
    for ancilla in ancillas:
        circuit, bad = with_bad_order(good, ancilla)
        audit = qw.distance(circuit)
        assert audit.distance == distance - 1
        top = audit.gates[:2]
        assert {" ".join([gate.gate, *map(str, gate.qubits)]) for gate in top} == bad
        assert {gate.logicals for gate in top} == {audit.lightest_logicals}


def test_a_logical_that_passes_one_gate_twice_counts_once():
    audit = qw.distance(
        stim.Circuit("""
            REPEAT 3 {
                TICK
                M(0.1) 1000
            }
            DETECTOR rec[-1] rec[-2]
            DETECTOR rec[-2] rec[-3]
            OBSERVABLE_INCLUDE(0) rec[-1]
        """)
    )
    [gate] = audit.gates
    assert (audit.distance, audit.lightest_logicals, audit.counted_all) == (3, 1, True)
    assert (gate.gate, gate.qubits, gate.tick, gate.logicals) == ("M", [1000], 1, 1)


@pytest.mark.parametrize(
    ("noise", "gate"),
    [
        ("E(0.1) X0 Z1", "E"),
        ("E(0.1) X1\nELSE_CORRELATED_ERROR(0.1) X0", "ELSE_CORRELATED_ERROR"),
        ("HERALDED_ERASE(0.1) 0\nDETECTOR rec[-1]", "HERALDED_ERASE"),
        ("CZ[mine] 0 1\nPAULI_CHANNEL_1[mine](0.1, 0, 0) 0", "CZ"),
        ("MPAD(0.1) 0 1\nCX rec[-1] 0", "MPAD"),
        ("MPP(0.1) !Z1*Z2 Z3\nCX rec[-2] 0", "MPP"),
    ],
)
def test_every_kind_of_noise_is_traced(noise, gate):
    audit = qw.distance(stim.Circuit(f"{noise}\nTICK\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]"))
    assert [each.gate for each in audit.gates] == [gate]


def test_a_detector_is_withheld_if_it_is_not_local():
    chain = "\n".join(f"DETECTOR rec[-{k}] rec[-{k + 1}]" for k in range(1, 3))
    wide = stim.Circuit(f"""
        RX 3
        CX {" ".join(f"3 {q}" for q in range(4, 23))}
        MX(0.1) {" ".join(map(str, range(3, 23)))}
        M(0.1) 0 1 2
        {chain}
        OBSERVABLE_INCLUDE(0) rec[-1]
    """)
    audit = qw.distance(wide)
    assert (audit.missing_detectors, len(audit.notes)) == ([], 1)


def test_a_detector_that_spoils_the_graph_is_withheld_and_the_others_kept():
    """With a third detector, the middle results of this chain are no longer edges."""
    chain = "\n".join(f"DETECTOR rec[-{k}] rec[-{k + 1}]" for k in range(1, 7))
    circuit = stim.Circuit(f"M(0.1) 7 0 1 2 3 4 5 6\n{chain}\nOBSERVABLE_INCLUDE(0) rec[-1]")
    assert keeping_the_graph(circuit, [[3, 4], [0]]) == [[0]]
