"""`q` against `stim.TableauSimulator`: the same calls give the same results, state and errors."""

import inspect
import random

import numpy as np
import pytest
import stim

import qecwitness as qw
from qecwitness.pipelines.qubits import Places, Qubits, Refused
from qecwitness.pipelines.states import CodeState, Device, Live

DATA, QUBITS = 2, 7
PUBLIC = {name for name in dir(stim.TableauSimulator) if not name.startswith("_")}
REFUSED = {name for name in PUBLIC if name.startswith(("peek_", "postselect_", "set_state_"))} | {
    *("canonical_stabilizers", "current_inverse_tableau", "set_inverse_tableau", "state_vector"),
    *("copy", "measure_kickback", "depolarize1", "depolarize2", "x_error", "y_error", "z_error"),
}
GATES = {alias: gate for gate in stim.gate_data().values() for alias in gate.aliases}
NOT_QUBITS = [-1, 1.0, "1", None, [1], np.array([1]), 1 << 40]
CLASSICAL = [stim.target_rec(-1), stim.target_rec(-3), stim.target_sweep_bit(2)]


def qubit_form(rng, qubit):
    forms = [int, int, np.int8, np.uint64, np.array, np.float32, *[bool, np.bool_] * (qubit < 2)]
    return rng.choice(forms)(qubit)


def qubits(rng, count):
    return [qubit_form(rng, qubit) for qubit in rng.sample(range(QUBITS), count)]


def pauli_string(rng):
    letters = "".join(rng.choices("IIXYZ", k=rng.randrange(QUBITS)))
    return stim.PauliString(rng.choice(["+", "+", "-", "i"]) + letters)


def circuit(rng):
    lines = []
    for _ in range(rng.randint(1, 3)):
        gate, (a, b) = GATES[rng.choice(sorted(GATES))], rng.sample(range(QUBITS), 2)
        if gate.name in ("REPEAT", "TICK", "SHIFT_COORDS", "DETECTOR", "OBSERVABLE_INCLUDE"):
            texts = [f"REPEAT 2 {{\nM {a}\nCX rec[-1] {b}\n}}", "TICK", "DETECTOR(1) rec[-9]"]
            lines.append(rng.choice([*texts, f"OBSERVABLE_INCLUDE(1) X{a}"]))
            continue
        targets = f"{'!' * (gate.produces_measurements and gate.name[0] == 'M')}{a} {b}"
        if gate.takes_pauli_targets:
            targets = f"X{a} Z{b}" if gate.is_noisy_gate and gate.name[0] == "E" else f"!X{a}*Y{b}"
        zeros = ",".join("0" * gate.num_parens_arguments_range[0])
        lines.append(
            f"{gate.name}{f'({zeros})' * bool(zeros)} {'1 0' if gate.name == 'MPAD' else targets}"
        )
    return stim.Circuit("\n".join(lines))


def tableau(rng):
    names = rng.choices(["CY", "ISWAP", "SQRT_XX", "XCZ"], k=2)
    first, second = map(stim.Tableau.from_named_gate, names)
    return first * second + stim.Tableau.from_named_gate(rng.choice(["I", "Y", "C_XYZ"]))


def arguments_for(rng, name):
    """By keyword name; a gate takes only `*targets`."""
    wrong = rng.random() < 0.15
    if name in ("measure", "set_num_qubits"):
        value = rng.choice(NOT_QUBITS[:-1]) if wrong else qubits(rng, 1)[0]
        if name == "set_num_qubits" and not wrong:  # From none, even `x()` makes Stim add a qubit.
            value = max(value, 1)
        return {"target" if name == "measure" else "new_num_qubits": value}
    if name == "measure_observable":
        return {"observable": "Z" if wrong else pauli_string(rng)}
    if name == "do_pauli_string":
        return {"pauli_string": circuit(rng) if wrong else pauli_string(rng)}
    if name == "do_circuit":
        return {"circuit": pauli_string(rng) if wrong else circuit(rng)}
    if name == "do":
        odd = ["MPP X1*Z1", "SPP X0*Z0", "MPP X1*Z0*X1", "CX 1 rec[-1]", "CZ 1 rec[-40]"]
        given = [circuit(rng), circuit(rng)[0], pauli_string(rng)]
        return {
            "circuit_or_pauli_string": rng.choice(
                ["X 0", *map(stim.Circuit, odd)] if wrong else given
            )
        }
    if name == "do_tableau":
        targets = rng.choice([list, tuple, np.array])(rng.sample(range(QUBITS), 3))
        bad = [[0, 1], [0, 1, 1], [0, 1, -1], {0, 1, 2}]
        return {"tableau": tableau(rng), "targets": rng.choice(bad) if wrong else targets}
    if name == "current_measurement_record":
        return {}
    gate = GATES.get(name.upper())
    if gate and gate.is_two_qubit_gate:
        (one,) = qubits(rng, 1)
        odd = [[one], [one, one], [one, rng.choice(NOT_QUBITS)]]
        if wrong or rng.random() < 0.2:
            return rng.choice(odd) if wrong else rng.sample([one, rng.choice(CLASSICAL)], 2)
        return qubits(rng, rng.choice([0, 2, 2, 4]))
    odd = [*NOT_QUBITS, stim.target_x(0), stim.target_inv(0), stim.target_rec(-1)]
    return [rng.choice(odd)] if wrong else qubits(rng, rng.randrange(3))


def outcome(q, name, arguments, by_keyword):
    method = getattr(q, name)
    try:
        if isinstance(arguments, list):
            return method(*arguments)
        return method(**arguments) if by_keyword else method(*arguments.values())
    except (TypeError, ValueError, IndexError) as error:
        return type(error)


def stabilizers(simulator, places):
    """Of the program's qubits in their own order, with every unused one in 0."""
    order = [places.get(qubit, 2 * QUBITS + qubit) for qubit in range(QUBITS)]
    copy = simulator.copy()
    copy.set_num_qubits(4 * QUBITS)
    copy.swap(*(i for qubit, place in enumerate(order) for i in (place, 3 * QUBITS + qubit)))
    return copy.canonical_stabilizers()


@pytest.mark.parametrize("seed", range(60))
def test_random_calls_act_as_on_stim(seed):
    rng, names = random.Random(seed), sorted(PUBLIC - REFUSED - {"num_qubits"})
    names += [name for name in names if name.startswith(("do", "measure", "set"))] * 3
    theirs, live = stim.TableauSimulator(seed=seed), Live(stim.TableauSimulator(seed=seed))
    theirs.set_num_qubits(DATA)
    ours = Qubits(Places(DATA, 1), live)
    for name in rng.choices(names, k=80):
        call = name, arguments_for(rng, name), rng.random() < 0.5
        got = outcome(ours, *call)
        live.catch_up(ours)
        state = stabilizers(live.simulator, ours.places.known)
        # A collapse is random, so some shot of Stim's has to agree in everything.
        for shot in range(2000):
            twin = theirs.copy(seed=shot)
            if (
                repr(outcome(twin, *call)) == repr(got)
                and twin.current_measurement_record() == ours.current_measurement_record()
                and stabilizers(twin, {qubit: qubit for qubit in range(QUBITS)}) == state
            ):
                break
        else:
            pytest.fail(f"{call} gave {got}, and Stim {outcome(theirs.copy(), *call)}")
        theirs = twin
        if isinstance(got, type):  # Stim may count the qubits of a call that it then rejects.
            theirs.set_num_qubits(ours.num_qubits)
        assert ours.num_qubits == theirs.num_qubits, call


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_what_no_hardware_offers_is_refused(name):
    with pytest.raises(Refused, match=name):
        getattr(Qubits(Places(DATA, 0), None), name)


def test_every_other_method_of_stim_exists():
    assert all(inspect.getattr_static(Qubits, name, None) for name in PUBLIC - REFUSED)


def test_a_high_index_takes_one_qubit_of_the_simulator():
    device = Device(CodeState(qw.families.repetition(3)), 0)
    device.q.set_num_qubits(16_000_000)
    device.q.x(15_000_000)
    assert device.q.measure_many(15_000_000, 0)[0] is True
    assert (device.q.num_qubits, device.simulator.num_qubits) == (16_000_000, 5)
