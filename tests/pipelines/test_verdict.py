"""Every fault of the promise through every style, in this process, and `q` against Stim."""

import itertools

import numpy as np
import pytest
import stim
from pipeline_styles import RIGHT, WRONG

import qecwitness as qw
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.qubits import Places, Qubits
from qecwitness.pipelines.rivals import Rivals
from qecwitness.pipelines.runner import Runner
from qecwitness.pipelines.states import Live
from qecwitness.reference.distance import find_distance
from qecwitness.reference.likeliest import Effort


def runner_of(pipeline):
    space = FaultSpace.of(pipeline)
    return Runner(pipeline, space, memoryview(np.zeros(2, np.int64))), space


def lightest_divergence(pipeline):
    runner, space = runner_of(pipeline)
    distance = find_distance(space.data_model).upper_bound
    weight = pipeline.max_weight or (1 if pipeline.rounds else max(1, (distance - 1) // 2))
    for size in range(weight + 1):
        for fault in itertools.combinations(range(space.num_atoms), size):
            if found := Rivals(space).first_divergence(runner.run(fault), Effort(40_000)):
                return found.stage, found.kind, size
    return None


@pytest.mark.parametrize("name", RIGHT)
def test_right_pipelines_raise_no_alarm(name):
    assert lightest_divergence(RIGHT[name]) is None


@pytest.mark.parametrize("name", [name for name in WRONG if WRONG[name][1][1] != "unstable"])
def test_wrong_pipelines_diverge_at_their_own_stage(name):
    pipeline, expected = WRONG[name]
    assert lightest_divergence(pipeline) == expected


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("one_ancilla", "recorded"),
        ("cat_state", "recorded"),
        ("array_record", "played back"),
        ("active_reset", "live"),
    ],
)
def test_extract_runs_as_cheaply_as_its_code_allows(name, mode):
    runner, _ = runner_of(RIGHT[name])
    assert not runner.run((2,)).divergences
    assert runner.extractor.mode == mode


@pytest.mark.parametrize(
    "name", [name for name in RIGHT if RIGHT[name].extract and name != "named_record"]
)
def test_the_same_extract_gives_the_same_bits_on_stim(name):
    pipeline = RIGHT[name]
    runner, space = runner_of(pipeline)
    for atom, (pauli, qubit) in enumerate(space.paulis):
        simulator = stim.TableauSimulator(seed=atom)
        simulator.set_state_from_stabilizers(
            pipeline.code.checks, allow_redundant=True, allow_underconstrained=True
        )
        getattr(simulator, pauli.lower())(qubit)
        fired = np.flatnonzero(list(pipeline.extract(simulator))).tolist()
        assert runner.run((atom,), detailed=True).produced[0] == fired


def test_every_gate_of_stim_acts_as_on_stim():
    gates = [
        name
        for name in dir(stim.TableauSimulator)
        if name.upper() in {a for g in stim.gate_data().values() if g.is_unitary for a in g.aliases}
    ]
    assert len(gates) > 30
    for name in gates:
        theirs, live = stim.TableauSimulator(), Live(stim.TableauSimulator())
        ours = Qubits(Places(4, 0), live)
        for q in (theirs, ours):
            getattr(q, name)(2, 0, 1, 3)
            q.do_tableau(stim.Tableau.from_named_gate("CY"), [3, 1])
        live.catch_up(ours)
        assert live.simulator.current_inverse_tableau() == theirs.current_inverse_tableau(), name


@pytest.mark.parametrize(
    "call",
    [
        lambda q: q.peek_z(0),
        lambda q: q.postselect_z(0, desired_value=False),
        lambda q: q.x_error(0, p=0.1),
        lambda q: q.do(stim.Circuit("M(0.01) 0")),
    ],
)
def test_peeking_postselection_and_noise_are_refused(call):
    runner, _ = runner_of(qw.Pipeline(qw.families.repetition(3), extract=call))
    with pytest.raises(qw.InputError, match="is refused"):
        runner.run(())


@pytest.mark.parametrize("seed", range(25))
def test_a_damaged_circuit_is_judged_as_stim_judges_it(seed):
    """Stim's flows say whether the circuit measures each check and keeps every operator."""
    rng, code = np.random.default_rng(seed), qw.families.five_qubit()
    lines = []
    for support in code.supports:
        lines += ["RX 5", *(f"C{pauli} 5 {qubit}" for pauli, qubit in support), "MX 5"]
    extra = rng.choice(["X", "Z", "S", "H", "SQRT_X"]), rng.choice([5, 5, 5, 2])
    lines.insert(rng.integers(len(lines) + 1), "{} {}".format(*extra))
    circuit = stim.Circuit("\n".join(lines))

    def extract(q):
        q.do(circuit)
        return q.current_measurement_record()[-4:]

    flows = [stim.Flow(input=c, measurements=[i]) for i, c in enumerate(code.checks)]
    flows += [stim.Flow(input=o, output=o) for o in code.checks + code.logical_x + code.logical_z]
    found = lightest_divergence(qw.Pipeline(code, extract=extract))
    assert (found is None) == circuit.has_all_flows(flows)


@pytest.mark.parametrize(
    "code", [qw.families.steane(), qw.families.rotated_surface(2), qw.families.repetition(4)]
)
def test_rivals_are_those_of_brute_force(code):
    space = FaultSpace.of(qw.Pipeline(code, "XZ"))
    faults = [f for w in range(3) for f in itertools.combinations(range(space.num_atoms), w)]
    symptoms = {f: space.symptom(space.paulis[atom] for atom in f) for f in faults}
    rivals = Rivals(space)
    for fault in faults:
        differences = (symptoms[fault] ^ symptoms[f] for f in faults if len(f) <= len(fault))
        rival = any(d and min(d) >= code.num_checks for d in differences)
        assert rivals.has_rival(fault, Effort(40_000)) == rival
