"""Pauli frames kept in software, and other state that lasts for many cycles."""

import textwrap

import numpy as np
import pytest
import stim

import qecwitness as qw
from qecwitness.pipelines.faults import FaultSpace
from qecwitness.pipelines.runner import Runner

HEAD = """
import itertools
import numpy as np
import stim
import qecwitness as qw

code = qw.families.five_qubit()
TABLE = {code.syndrome(e): e for e in [[], *([(p, i)] for p in "XYZ" for i in range(5))]}
held = {"X": np.zeros(5, bool), "Z": np.zeros(5, bool)}
rounds = None

def measure(q):
    return [q.measure_observable(check) for check in code.checks]

def frame():
    return [(pauli, qubit) for pauli in "XZ" for qubit in np.flatnonzero(held[pauli])]

def subtract(bits):
    return tuple(a != b for a, b in zip(bits, code.syndrome(frame())))

def defer(q, decision):
    for pauli, qubit in decision:
        held["X"][qubit] ^= pauli != "Z"
        held["Z"][qubit] ^= pauli != "X"

def flush(q):
    for pauli, qubit in frame():
        getattr(q, pauli.lower())(qubit)
    held["X"][:] = held["Z"][:] = False

def vote(records):
    return tuple(sum(votes) > 1 for votes in zip(*records))

extract, read, decode, recover = measure, subtract, TABLE.get, defer
"""
TAIL = """
pipeline = qw.Pipeline(
    code, extract=extract, read=read, decode=decode, recover=recover, frame=frame, rounds=rounds
)
"""
RIGHT = {
    "subtracted in read": "",
    "subtracted in extract": "extract, read = lambda q: subtract(measure(q)), None",
    "subtracted in decode": "read, decode = None, lambda bits: TABLE[subtract(bits)]",
    "recover alone": "extract = read = decode = None",
    "kept by decode": """
        def decode(bits):
            defer(None, TABLE[bits])
            return TABLE[bits]
        recover = lambda q, decision: None
    """,
    "difference from the last syndrome": """
        last = [False] * 4
        def read(bits):
            change, last[:] = tuple(a != b for a, b in zip(bits, last)), bits
            return change
    """,
    "flushed now and then": """
        calls = itertools.count()
        def recover(q, decision):
            defer(q, decision)
            if next(calls) % 7 == 6:
                flush(q)
    """,
    "only phases are deferred": """
        def recover(q, decision):
            q.x(*(qubit for pauli, qubit in decision if pauli != "Z"))
            defer(q, [("Z", qubit) for pauli, qubit in decision if pauli != "X"])
    """,
    "a Pauli string with its syndrome": """
        string, offset = stim.PauliString(5), np.zeros(4, bool)
        frame, read = lambda: string, lambda bits: tuple((offset ^ bits).tolist())
        def recover(q, decision):
            for pauli, qubit in decision:
                string[qubit] ^= "IXYZ".index(pauli)
            offset[:] ^= np.array(code.syndrome(decision), bool)
    """,
    "not empty at first": "defer(None, [('Y', 2)])",
    "a vote, then subtracted in read": "rounds, read = 3, lambda all_: subtract(vote(all_))",
    "a vote, then subtracted in decode": """
        rounds, read, decode = 3, vote, lambda bits: TABLE[subtract(bits)]
    """,
}  # fmt: skip
# Each has its stage, and whether one fault shows it.
WRONG = {
    "never subtracted": ("register", True, "read = tuple"),
    "subtracted twice": ("decoder", True, "decode = lambda bits: TABLE[subtract(bits)]"),
    "not subtracted for the reference": ("register", True, "read, decode = tuple, None"),
    "phases are not subtracted": ("register", True, """
        def read(bits):
            flips = [pair for pair in frame() if pair[0] == "X"]
            return tuple(a != b for a, b in zip(bits, code.syndrome(flips)))
    """),
    "subtracted a cycle late": ("register", True, """
        late = [[]]
        def read(bits):
            late.append(frame())
            return tuple(a != b for a, b in zip(bits, code.syndrome(late.pop(0))))
    """),
    "set in place of toggled": ("recovery", True, """
        def recover(q, decision):
            for pauli, qubit in decision:
                held["X"][qubit] |= pauli != "Z"
                held["Z"][qubit] |= pauli != "X"
    """),
    "one Pauli for each qubit": ("recovery", False, """
        letters = {}
        frame = lambda: [(pauli, qubit) for qubit, pauli in letters.items()]
        def recover(q, decision):
            for pauli, qubit in decision:
                if letters.pop(qubit, None) != pauli:
                    letters[qubit] = pauli
    """),
    "applied as well": ("recovery", True, """
        def recover(q, decision):
            defer(q, decision)
            for pauli, qubit in decision:
                getattr(q, pauli.lower())(qubit)
    """),
    "dropped when it is full": ("recovery", False, """
        def recover(q, decision):
            defer(q, decision)
            if len(frame()) > 6:
                held["X"][:] = False
    """),
    "ancillas are not reset": ("extraction", True, """
        def extract(q):
            for ancilla, support in enumerate(code.supports, 5):
                for pauli, qubit in support:
                    getattr(q, f"{pauli.lower()}cx")(qubit, ancilla)
            return q.measure_many(5, 6, 7, 8)
    """),
    "no pairs": ("recovery", True, "frame = lambda: held['X']"),
}  # fmt: skip


def source_of(body):
    return HEAD + textwrap.dedent(body) + TAIL


def load(source):
    exec(source, names := {"__name__": "program"})
    return names["pipeline"]


def holds_on_stim(source):
    """Whether the data, with the frame applied, is as it began after each of many cycles."""
    pipeline, q, rng = load(source), stim.TableauSimulator(), np.random.default_rng(0)
    watched = pipeline.code.checks + pipeline.code.logical_z
    q.set_state_from_stabilizers(watched)

    def apply_frame(simulator):
        frame = pipeline.frame()
        for pair in [frame] if isinstance(frame, stim.PauliString) else frame:
            simulator.do(pair if pair is frame else stim.PauliString({int(pair[1]): pair[0]}))
        return simulator

    apply_frame(q)
    for _ in range(200):
        getattr(q, rng.choice(["x", "y", "z"]))(rng.integers(5))
        records = [pipeline.extract(q) for _ in range(pipeline.rounds or 1)]
        syndrome = (pipeline.read or tuple)(records if pipeline.rounds else records[0])
        pipeline.recover(q, pipeline.decode(syndrome))
        if {apply_frame(q.copy()).peek_observable_expectation(each) for each in watched} != {1}:
            return False
    return True


def first_failure(source, faults=None):
    pipeline = load(source)
    space = FaultSpace.of(pipeline)
    runner = Runner(pipeline, space, memoryview(np.zeros(2, np.int64)))
    atoms = np.random.default_rng(0).integers(-1, space.num_atoms, 150).tolist()
    faults = faults or [(atom,) * (atom >= 0) for atom in atoms]
    return next((found for fault in faults for found in runner.run(fault).divergences), None)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_frame_raises_no_alarm(name):
    source = source_of(RIGHT[name])
    assert name == "recover alone" or holds_on_stim(source)
    assert first_failure(source) is None


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_frame_diverges_at_its_stage(name):
    stage, alone, body = WRONG[name]
    source = source_of(body)
    assert name in ("no pairs", "not subtracted for the reference") or not holds_on_stim(source)
    assert first_failure(source).stage == stage
    assert any(first_failure(source, [(atom,)]) for atom in range(15)) == alone


def search(folder, source, **options):
    (folder / "program.py").write_text(textwrap.dedent(source))
    options = {"first": True, "replays": 3000, "workers": 1, "out": folder} | options
    return qw.test(f"{folder / 'program.py'}:pipeline", **options)


def test_a_frame_passes_only_if_it_is_declared(tmp_path):
    assert search(tmp_path, source_of(""), replays=300).status == "passed"
    (finding,) = search(tmp_path, source_of("").replace("frame=frame, ", "")).findings
    assert finding.stage == "recovery"
    assert "give Pipeline a frame" in finding.message


def test_a_frame_needs_recover():
    with pytest.raises(qw.InputError, match="frame needs recover"):
        qw.Pipeline(qw.families.steane(), frame=list)


def test_a_bug_that_needs_two_faults_keeps_the_earlier_one(tmp_path):
    (finding,) = search(tmp_path, source_of(WRONG["one Pauli for each qubit"][2])).findings
    assert (finding.kind, finding.stage) == ("unstable", "recovery")
    assert finding.message.startswith("After 1 earlier fault:")
    assert qw.replay(finding.witness).kind == "unstable"


@pytest.mark.parametrize("held", ["set()", "stim.PauliString(4)"])
def test_faults_that_are_left_to_a_rival_do_not_spoil_the_frame(held, tmp_path):
    source = f"""
        import stim
        import qecwitness as qw

        code, held, offset = qw.families.repetition(4), {held}, [False] * 3
        TABLE = {{code.syndrome(e): e for e in [[], *([("X", i)] for i in range(4))]}}

        def recover(q, decision):
            for pair in decision:
                if isinstance(held, set):
                    held.symmetric_difference_update([pair])
                else:
                    held[pair[1]] ^= 1
            offset[:] = [a != b for a, b in zip(offset, code.syndrome(decision))]

        decode = lambda bits: TABLE.get(tuple(a != b for a, b in zip(bits, offset)))
        pipeline = qw.Pipeline(code, "X", 2, decode=decode, recover=recover, frame=lambda: held)
    """
    assert search(tmp_path, source, replays=500).status == "passed"


LASTING = """
    import qecwitness as qw

    calls, streak, last = 0, 0, None

    def recover(q, decision):
        global calls, streak, last
        calls, streak, before, last = calls + 1, streak + 1 if decision == last else 0, streak, decision
        if not ({}):
            q.x(*(qubit for _, qubit in decision))

    pipeline = qw.Pipeline(qw.families.repetition(3), "X", recover=recover)
"""  # noqa: E501


@pytest.mark.parametrize("drops", ["calls % 101 == 0", "decision and streak > 15", "before > 17"])
def test_state_is_followed_over_many_cycles(drops, tmp_path):
    (finding,) = search(tmp_path, LASTING.format(drops)).findings
    assert (finding.kind, finding.stage) == ("unstable", "recovery")
    assert qw.replay(finding.witness).kind == "unstable"


def test_only_a_pipeline_that_remembers_gets_long_runs(tmp_path):
    assert search(tmp_path, LASTING.format(False), replays=5000).replays > 4000
    forgetful = LASTING.format(False).replace("calls + 1, streak + 1", "0, 0")
    assert search(tmp_path, forgetful.replace("streak, decision\n", "0, 0\n")).replays < 200


def test_a_byte_wraps_on_a_lasting_q_with_many_checks():
    source = """
        import qecwitness as qw

        code, calls = qw.families.repetition(81), [0]

        def extract(q):
            calls[0] += 1
            q.reset(*range(81, 161))
            q.cx(*(qubit for i in range(80) for qubit in (i, 81 + i, i + 1, 81 + i)))
            bits = q.measure_many(*range(81, 161))
            return bits if calls[0] & 0xFF else [False] * 80

        pipeline = qw.Pipeline(code, "X", extract=extract)
    """
    assert first_failure(textwrap.dedent(source), [(7,)] * 256).stage == "extraction"
