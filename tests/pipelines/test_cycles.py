"""Pipelines whose cycles depend on each other, judged as one `TableauSimulator` judges them."""

import itertools
import random
import textwrap

import numpy as np
import pytest
import stim

import qecwitness as qw
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.runner import Runner

HEAD = """
import collections, itertools, sys
import numpy as np
import stim
import qecwitness as qw

TABLE = {(0, 0): [], (1, 0): [("X", 0)], (1, 1): [("X", 1)], (0, 1): [("X", 2)]}
decode, recover = lambda syndrome: TABLE[tuple(syndrome)], None

def parities(q, a=3, b=4):
    q.cx(0, a, 1, a, 1, b, 2, b)
    return q.measure_many(a, b)

def reset_first(q):
    q.reset(3, 4)
    return parities(q)

def reset_last(q):
    bits = parities(q)
    q.reset(3, 4)
    return bits

def xor(one, other):
    return [a ^ b for a, b in zip(one, other)]

def correct(q, decision):
    q.x(*(qubit for _, qubit in decision))
"""
TAIL = """
pipeline = qw.Pipeline(
    qw.Code(["Z0*Z1", "Z1*Z2"]), "X", 1, rounds={rounds}, extract=extract, decode=decode,
    read=(lambda records: records[-1]) if {rounds} else None, recover=recover,
)
"""

# Each has the mode in which it runs if it is right, or else the stage that is wrong.
PROGRAMS = {
    "resets last": ("recorded", "extract = reset_last"),
    "tail of the record": ("recorded", """
        def extract(q):
            reset_first(q)
            return q.current_measurement_record()[-2:]
    """),
    "settled qubit count": ("recorded", """
        def extract(q):
            q.set_num_qubits(5)
            bits = parities(q, q.num_qubits - 2, q.num_qubits - 1)
            q.set_num_qubits(3)
            return bits
        def recover(q, decision):
            flips = stim.PauliString(q.num_qubits)
            for pauli, qubit in decision:
                flips[qubit] = pauli
            q.do(flips)
    """),
    "cached circuit, counting decoder": ("recorded", """
        class Controller:
            circuit, decoded = None, 0
            def extract(self, q):
                self.circuit = self.circuit or stim.Circuit("CX 0 3 1 3 1 4 2 4\\nMR 3 4")
                q.do(self.circuit)
                return q.current_measurement_record()[-2:]
            def decode(self, syndrome):
                self.decoded += 1
                return TABLE[syndrome]
        controller = Controller()
        extract, decode = controller.extract, controller.decode
    """),
    "array of the tail": ("played back", """
        def extract(q):
            reset_last(q)
            return np.array(q.current_measurement_record()[-2:])
    """),
    "fresh ancillas": ("live", "extract = lambda q: parities(q, q.num_qubits, q.num_qubits + 1)"),
    "counted ancillas": ("live", """
        free = itertools.count(3)
        extract = lambda q: parities(q, next(free), next(free))
    """),
    "difference in the record": ("live", """
        def extract(q):
            before = q.current_measurement_record()[-2:] or [False, False]
            return xor(parities(q), before)
    """),
    "difference in a global": ("live", """
        before = [False, False]
        def extract(q):
            global before
            old, before = before, parities(q)
            return xor(before, old)
    """),
    "difference in an array in a slot": ("live", """
        class Extract:
            __slots__ = ("before",)
            def __call__(self, q):
                bits = np.array(parities(q))
                change = bits ^ self.before
                self.before[:] = bits
                return change
        extract = Extract()
        extract.before = np.zeros(2, bool)
    """),
    "difference in a generator": ("live", """
        def differences():
            before = change = [False, False]
            while True:
                bits = parities((yield change))
                before, change = bits, xor(bits, before)
        running = differences()
        next(running)
        extract = running.send
    """),
    "reset by feedback from the call before": ("live", """
        def extract(q):
            if q.current_measurement_record():
                q.cx(stim.target_rec(-2), 3, stim.target_rec(-1), 4)
            return parities(q)
    """),
    "prepared once": ("live", """
        def extract(q, prepared=[]):
            if not prepared:
                prepared.append(q.x(5))
            q.reset(3, 4)
            q.cx(5, 3)
            q.x(3)
            return parities(q)
    """),
    "recover resets": ("live", """
        extract = parities
        def recover(q, decision):
            correct(q, decision)
            q.reset(3, 4)
    """),
    "recover reads the record": ("live", """
        extract = reset_first
        recover = lambda q, _: correct(q, TABLE[tuple(q.current_measurement_record()[-2:])])
    """),
    "recover uses feedback": ("live", """
        extract = reset_last
        def recover(q, decision):
            for _, qubit in decision:
                q.do(stim.Circuit(f"CX rec[{-1 if qubit else -2}] {qubit}"))
    """),
    "numbered decisions": ("live", """
        extract, sent, received = reset_first, [], []
        def decode(syndrome):
            sent.append(syndrome)
            return TABLE[syndrome] + [("I", len(sent) % 3)]
        def recover(q, decision):
            q.reset(3)
            received.append(decision)
            assert decision[-1][1] == len(received) % 3
            correct(q, decision[:-1])
    """),
    "head of the record": ("extraction", """
        def extract(q):
            reset_first(q)
            return q.current_measurement_record()[:2]
    """),
    "nothing to compare with at first": ("extraction", """
        def extract(q):
            before, bits = q.current_measurement_record()[-2:], parities(q)
            return xor(bits, before or bits)
    """),
    "blind at first": ("extraction", """
        def extract(q):
            is_first = q.num_qubits == 3
            return [bit and not is_first for bit in reset_first(q)]
    """),
    "late counter": ("extraction", """
        def extract(q):
            extract.calls += 1
            return reset_first(q) if extract.calls < 12 else [False, False]
        extract.calls, recover = 0, correct
    """),
    "late hidden counter": ("extraction", """
        calls, recover = itertools.count(), correct
        extract = lambda q: reset_first(q) if next(calls) != 12 else [True, True]
    """),
    "long record": ("extraction", """
        def extract(q):
            bits = reset_first(q)
            return bits if len(q.current_measurement_record()) < 20 else bits[::-1]
    """),
    "ancilla that comes back late": ("extraction", """
        def extract(q):
            bits = parities(q)
            q.reset(4)
            q.swap(3, 5, 3, 6, 3, 7)
            return bits
    """),
    "identity of bits": ("extraction", """
        def extract(q):
            bits = reset_first(q)
            match bits:
                case [True, False]:
                    q.x(2)
            return bits
    """),
    "no reset anywhere": ("extraction", "extract, recover = parities, correct"),
    "dirty ancilla": ("recovery", """
        extract = reset_last
        def recover(q, decision):
            for _, qubit in decision:
                q.x(3)
                q.cx(3, qubit)
    """),
    "dirty ancilla of its own": ("recovery", """
        extract = reset_first
        def recover(q, decision):
            for _, qubit in decision:
                q.x(9)
                q.cx(9, qubit)
    """),
    "ancilla left random": ("recovery", """
        extract = reset_last
        def recover(q, decision):
            correct(q, decision)
            if decision == [("X", 2)]:
                q.h(4)
    """),
    "recover moves the last qubit": ("recovery", """
        def extract(q):
            q.reset(3, 4)
            q.cx(0, 3, 1, 3, 1, 4, 2, 4)
            return q.measure_many(3, q.num_qubits - 1)
        def recover(q, decision):
            correct(q, decision)
            q.set_num_qubits(6)
    """),
    "recover sets a flag": ("recovery", """
        flags, PADDING = collections.defaultdict(bool, busy=False), list(range(500))
        def extract(q):
            return [False, False] if flags["busy"] and PADDING else reset_first(q)
        def recover(q, decision):
            correct(q, decision)
            flags["busy"] |= decision == [("X", 1)]
    """),
}  # fmt: skip
STAGES = ("extraction", "recovery")


def source_of(body, rounds=None):
    return HEAD + textwrap.dedent(body) + TAIL.format(rounds=rounds)


def load(source):
    exec(source, names := {"__name__": "program"})
    return names["pipeline"]


def stage_on_stim(source, cycles, seed=0, recovers=True):
    """Where it first goes wrong. A cycle gives the qubit that is flipped before each round."""
    pipeline, q = load(source), stim.TableauSimulator(seed=seed)
    q.set_num_qubits(3)
    for cycle in cycles:
        error = [False] * 3
        for qubit in cycle:
            if qubit is not None:
                q.x(qubit)
                error[qubit] ^= True
            syndrome = error[0] ^ error[1], error[1] ^ error[2]
            record = tuple(pipeline.extract(q))
            if record != syndrome or [q.peek_z(i) for i in range(3)] != [1 - 2 * e for e in error]:
                return "extraction"
        decision = pipeline.decode(syndrome)
        if pipeline.recover and recovers:
            pipeline.recover(q, decision)
        else:
            q.x(*(qubit for pauli, qubit in decision if pauli == "X"))
        if [q.peek_z(i) for i in range(3)] != [1, 1, 1]:
            return "recovery"
    return None


def brute_force(source, rounds=None):
    """The stages that go wrong, over every pair of cycles with one error at most, repeated."""
    source, count = compile(source, "<program>", "exec"), rounds or 1
    single = [(None,) * count] + [
        tuple(qubit if at == round_ else None for at in range(count))
        for round_ in range(count)
        for qubit in range(3)
    ]
    stages = set()
    for seed, (one, other) in enumerate(itertools.product(single, repeat=2)):
        cycles = [one, other, other] * 5
        stage = stage_on_stim(source, cycles, seed)
        if stage == "extraction" and not stage_on_stim(source, cycles, seed, recovers=False):
            stage = "recovery"
        stages.add(stage)
    return stages - {None}


def first_failure(source):
    pipeline = load(source)
    space = FaultSpace.of(pipeline)
    runner = Runner(pipeline, space, memoryview(np.zeros(2, np.int64)))
    faults = [(), *((atom,) for atom in range(space.num_atoms))] * 5
    return next(filter(None, (runner.run(fault).failure for fault in faults)), None), runner


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_judged_as_on_stim_and_takes_only_true_shortcuts(name):
    expected, body = PROGRAMS[name]
    failure, runner = first_failure(source_of(body))
    assert brute_force(source_of(body)) == {expected}.intersection(STAGES)
    assert (failure.stage if failure else runner.extractor.mode) == expected, failure


def generated(rng):
    """An `extract` and a `recover` that may or may not agree on who cleans up."""

    def junk():
        a, b = rng.sample([3, 4, 5, 6], 2)
        calls = [f"{name}({a})" for name in ("x", "z", "reset", "measure", "set_num_qubits")]
        calls += [f"cx({a}, {b})", f"swap({a}, {b})", f"cx(1, {a}, 2, {a})"]
        return f"q.{rng.choice(calls)}"

    def lines(*choices):
        picked = [rng.choice(options) for options in choices]
        for _ in range(rng.choice([0, 0, 1, 2])):
            picked.insert(rng.randint(0, len(picked)), junk())
        return "".join(f"    {line}\n" for line in picked)

    cleaning = ["pass", "pass", "q.reset(3, 4)", "q.reset(3, 4)", "q.set_num_qubits(3)"]
    feedback = "q.do(stim.Circuit('CX rec[-2] 3 rec[-1] 4'))"
    measuring = ["bits = parities(q)"] * 3 + ["bits = parities(q, q.num_qubits + 1, q.num_qubits)"]
    results = ["bits"] * 4 + ["np.array(bits)", "xor(bits, kept.pop(0))"]
    results += [f"q.current_measurement_record()[{part}]" for part in ("-2:", "-2:", ":2")]
    result = rng.choice(results)
    return (
        "kept = [[False, False]]\ndef extract(q):\n"
        + lines(cleaning, measuring, [*cleaning, feedback])
        + "    kept.append(bits)\n" * ("kept" in result)
        + f"    return {result}\ndef recover(q, decision):\n"
        + lines(["correct(q, decision)"], ["pass", *cleaning, feedback, f"decision and {junk()}"])
    )


@pytest.mark.parametrize("seed", range(150))
def test_generated_programs_are_judged_as_by_brute_force(seed):
    rng = random.Random(seed)
    body, rounds = generated(rng), rng.choice([None, None, 3])
    source = source_of(body, rounds)
    failure, stages = first_failure(source)[0], brute_force(source, rounds)
    assert failure.stage in stages if failure else not stages, (body, rounds, failure)


def search(folder, body):
    (folder / "program.py").write_text(source_of(body))
    options = {"first": True, "replays": 300, "workers": 1, "out": folder}
    return qw.test(f"{folder / 'program.py'}:pipeline", **options)


@pytest.mark.parametrize(
    ("name", "kind"), [("dirty ancilla", "mismatch"), ("long record", "unstable")]
)
def test_a_later_cycle_gives_a_witness_that_replays(name, kind, tmp_path):
    stage, body = PROGRAMS[name]
    (finding,) = search(tmp_path, body).findings
    again = qw.replay(finding.witness)
    assert (finding.stage, finding.kind) == (again.stage, again.kind) == (stage, kind)


def test_no_proof_is_claimed_for_an_extract_that_remembers(tmp_path):
    run = search(tmp_path, PROGRAMS["difference in a global"][1])
    assert (run.findings, run.exhaustive_weight) == ([], 1)
    assert not any("proved" in note for note in run.notes)


def test_a_stage_that_exits_is_a_crash(tmp_path):
    body = "extract = reset_first\ndecode = lambda s: sys.exit(3) if all(s) else TABLE[s]"
    (finding,) = search(tmp_path, body).findings
    assert (finding.stage, finding.kind, len(finding.fault)) == ("decoder", "crash", 1)


def test_tracing_follows_the_record_and_the_ancillas_into_recover(tmp_path):
    (tmp_path / "program.py").write_text(
        textwrap.dedent("""
            import qecwitness as qw

            def extract(q):
                first = q.num_qubits
                for check in range(150):
                    q.cx(check, first + check, check + 1, first + check)
                return q.measure_many(*range(first, first + 150))

            def recover(q, decision):
                bits = q.current_measurement_record()[-150:]
                if bits[17] & bits[48] & bits[83] & q.measure(q.num_qubits - 30):
                    return
                q.x(*(qubit for _, qubit in decision))

            code = qw.families.repetition(151)
            pipeline = qw.Pipeline(code, "X", 4, extract=extract, recover=recover)
        """)
    )
    run = qw.test(f"{tmp_path / 'program.py'}:pipeline", first=True, replays=50)
    assert [(finding.stage, len(finding.fault)) for finding in run.findings] == [("recovery", 4)]
