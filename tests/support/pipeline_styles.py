"""Pipelines in many ordinary styles. `RIGHT` and `WRONG` map a name to a pipeline."""

import collections
import dataclasses
import enum
import functools
import itertools

import numpy as np
import scipy.sparse as sp
import stim

import qecwitness as qw

REP = qw.families.repetition(5)
STEANE, FIVE, SHOR = qw.families.steane(), qw.families.five_qubit(), qw.families.shor()
SIGNED = qw.Code(["-Z0*Z1", "Z1*Z2", "-Z0*Z2"])
H = np.eye(4, 5, dtype=np.uint8) + np.eye(4, 5, 1, dtype=np.uint8)
RIGHT, WRONG = {}, {}


def table(code, errors="XYZ", weight=1):
    atoms = [(pauli, qubit) for qubit in range(code.num_qubits) for pauli in errors]
    found = {}
    for size in range(weight + 1):
        for error in itertools.combinations(atoms, size):
            found.setdefault(code.syndrome(error), list(error))
    return found


TABLE = table(REP, "X", 2)


def right(stage, code=REP, errors="X", **more):
    def register(function):
        RIGHT[function.__name__] = qw.Pipeline(code, errors, **{stage: function}, **more)
        return function

    return register


def wrong(stage, kind, atoms, code=REP, errors="X", **more):
    """`atoms` is the weight of the smallest failing fault."""
    names = {
        "extract": "extraction",
        "read": "register",
        "decode": "decoder",
        "recover": "recovery",
    }

    def register(function):
        pipeline = qw.Pipeline(code, errors, **{stage: function}, **more)
        WRONG[function.__name__] = pipeline, (names[stage], kind, atoms)
        return function

    return register


def parity(q, check, ancilla=5):
    q.reset(ancilla)
    q.cx(check, ancilla, check + 1, ancilla)
    return q.measure(ancilla)


@right("extract")
def one_ancilla(q):
    return [parity(q, check) for check in range(4)]


@right("extract")
def generator_record(q):
    return (parity(q, check) for check in range(4))


@right("extract")
def integer_record(q):
    return tuple(int(parity(q, check)) for check in range(4))


@right("extract")
def array_record(q):
    record = np.zeros(4, np.uint8)
    for check in np.arange(4):
        record[check] = parity(q, check, 1000 + check)
    return record


@right("extract")
def next_free_ancilla(q):
    return [parity(q, check, q.num_qubits) for check in range(4)]


@right("extract")
def identity_test(q):
    return [parity(q, check) is True for check in range(4)]


@right("extract")
def broadcast(q):
    q.reset_x(5, 6, 7, 8)
    q.cz(0, 5, 1, 6, 2, 7, 3, 8, 1, 5, 2, 6, 3, 7, 4, 8)
    q.h(*range(5, 9))
    return q.measure_many(*range(5, 9))


@right("extract")
def active_reset(q):
    record = []
    for check in range(4):
        q.cnot(check, 5)
        q.zcx(check + 1, 5)
        record.append(q.measure(5))
        if record[-1]:
            q.x(5)
    return record


@right("extract")
def feedback_reset(q):
    for check in range(4):
        q.do(stim.Circuit(f"CX {check} 5 {check + 1} 5\nTICK\nM 5\nCX rec[-1] 5\nDETECTOR rec[-1]"))
    return q.current_measurement_record()[-4:]


@right("extract")
def inverted_ancilla(q):
    record = []
    for check in range(4):
        q.reset(5)
        q.x(5)
        q.cx(check, 5, check + 1, 5)
        record.append(not q.measure(5))
    return record


@right("extract")
def in_place(q):
    record = []
    for check in range(4):
        q.cx(check, check + 1)
        record.append(q.measure(check + 1))
        q.cx(check, check + 1)
    return record


@right("extract")
def cat_state(q):
    record = []
    for check in range(4):
        q.reset(5, 6)
        q.h(5)
        q.cx(5, 6, check, 5, check + 1, 6)
        record.append(q.measure(5) ^ q.measure(6))
    return record


@right("extract")
def cat_state_sum(q):
    record = []
    for check in range(4):
        q.reset(5, 6)
        q.h(5)
        q.cx(5, 6, check, 5, check + 1, 6)
        record.append(sum(q.measure_many(5, 6)) % 2)
    return record


@right("extract")
def repeat_until_zero(q):
    while True:
        q.reset_x(6)
        if not q.measure(6):
            return one_ancilla(q)


@right("extract", SIGNED)
def signed_observables(q):
    return [q.measure_observable(check) for check in SIGNED.checks]


@right("extract", FIVE, "XYZ")
def controlled_paulis(q):
    record = []
    for support in FIVE.supports:
        q.reset_x(5)
        for pauli, qubit in support:
            getattr(q, f"c{pauli.lower()}")(5, qubit)
        q.h(5)
        record.append(q.measure(5))
    return record


@right("extract", qw.Code(["YYII", "-IYYI", "IIYY"]), "XZ")
def products_in_a_circuit(q):
    q.do_circuit(stim.Circuit("MPP Y0*Y1 !Y1*Y2\nMYY 2 3"))
    return q.current_measurement_record()[-3:]


@right("extract", read=lambda record: [record[f"s{check}"] for check in range(4)])
def named_record(q):
    return {f"s{check}": parity(q, check) for check in range(4)}


@wrong("extract", "mismatch", 1)
def no_reset(q):
    q.cx(0, 5, 1, 5, 1, 6, 2, 6, 2, 7, 3, 7, 3, 8, 4, 8)
    return q.measure_many(5, 6, 7, 8)


@wrong("extract", "mismatch", 0)
def reads_out_the_data(q):
    data = q.measure_many(*range(5))
    return [a ^ b for a, b in itertools.pairwise(data)]


@wrong("extract", "mismatch", 0)
def logical_phase(q):
    q.z(2)
    return one_ancilla(q)


@wrong("extract", "mismatch", 0)
def random_bit(q):
    q.reset_x(6)
    return [int(bit) for bit in (*one_ancilla(q)[:3], q.measure(6))]


@wrong("extract", "mismatch", 0, SIGNED)
def ignores_signs(q):
    return [q.measure_observable(stim.PauliString(text)) for text in ("ZZI", "IZZ", "ZIZ")]


@wrong("extract", "mismatch", 1, read=lambda record: record[::-1])
def reversed_record(q):
    return one_ancilla(q)[::-1]


@wrong("extract", "mismatch", 2)
def corrects_on_a_branch(q):
    record = one_ancilla(q)
    if record[0] and record[3]:
        q.x(2)
    return record


@wrong("extract", "malformed", 0, read=tuple)
def short_record(q):
    return one_ancilla(q)[:3]


@wrong("extract", "malformed", 0)
def no_record(q):
    one_ancilla(q)


@wrong("extract", "unhandled", 0)
def same_qubit_twice(q):
    q.cx(0, 0)


@right("read")
def read_array(record):
    return np.asarray(record, dtype=np.int8) & 1


@right("read")
def read_floats(record):
    return np.ones(4) * record


@right("read")
def read_text(record):
    return "".join(f"{bit:d}" for bit in record)


@right("read", decode=lambda syndrome: TABLE[tuple(syndrome)])
def read_iterator(record):
    return map(int, record)


@right("read")
def read_through_a_word(record):
    word = sum(bit << place for place, bit in enumerate(record))
    return collections.deque(word >> place & 1 for place in range(4))


@wrong("read", "mismatch", 1)
def read_narrow_word(record):
    word = sum(bit << place for place, bit in enumerate(record)) & 0b111
    return [word >> place & 1 for place in range(4)]


@wrong("read", "mismatch", 1, SIGNED)
def read_drops_redundant_check(record):
    return (*record[:2], False)


@wrong("read", "mismatch", 1)
def read_big_endian(record):
    return np.unpackbits(np.packbits(record), bitorder="little")[4:]


@wrong("read", "malformed", 1)
def read_counts(record):
    return [2 * bit for bit in record]


@wrong("read", "malformed", 0)
def read_nothing(record):
    return None


@right("decode")
def by_table(syndrome):
    return TABLE.get(syndrome)


@right("decode", recover=lambda q, decision: [q.x(qubit) for _, qubit in decision])
def by_generator(syndrome):
    yield from TABLE[syndrome]


@right("decode")
def by_matrix(syndrome):
    errors = np.array(list(itertools.product((0, 1), repeat=5)))
    fits = errors[(errors @ H.T % 2 == np.array(syndrome)).all(axis=1)]
    return [("X", qubit) for qubit in np.flatnonzero(fits[fits.sum(axis=1).argmin()])]


@right("decode")
def by_sparse_inverse(syndrome):
    error = sp.csr_array(np.tri(5, 4, -1, dtype=int)) @ np.array(syndrome, int) % 2
    error ^= error.sum() > 2
    return zip(itertools.repeat("X"), np.where(error)[0])


@right("decode", read=list)
def by_consuming_the_syndrome(syndrome):
    error = [0]
    while syndrome:
        error.append(error[-1] ^ syndrome.pop(0))
    return {("X", qubit) for qubit, bit in enumerate(error) if bit != (sum(error) > 2)}


@right("decode")
@functools.cache
def by_cache(syndrome):
    return tuple(TABLE[syndrome])


MEMO = {}


@right("decode")
def by_memo(syndrome):
    key = bytes(syndrome)
    if key not in MEMO:
        MEMO[key] = TABLE[tuple(key)]
    return MEMO[key]


@right("decode")
def by_type_checks(syndrome):
    assert type(syndrome) is tuple
    assert all(isinstance(bit, bool) and bit in (True, False) for bit in syndrome)
    print("decoding", syndrome)
    return TABLE[syndrome]


@right("decode", qw.families.repetition(3))
def by_match(syndrome):
    match syndrome:
        case (True, False):
            return [("X", 0)]
        case (True, True):
            return [["X", 1]]
        case (0, 1):
            return [("X", 2), ("Z", 0), ("Z", 1), ("I", 2)]
    return ()


@right("decode", STEANE, "XYZ")
def by_hamming_index(syndrome):
    z, x = (4 * a + 2 * b + c for a, b, c in (syndrome[:3], syndrome[3:]))
    return [(pauli, index - 1) for pauli, index in (("X", x), ("Z", z)) if index]


@right("decode", SHOR, "XYZ")
def by_degenerate_table(syndrome, known=table(SHOR)):  # noqa: B008
    return known[syndrome]


@right("decode", qw.Code(["XXXX", "ZZZZ"]), "XYZ")
def by_detecting_only(syndrome):
    return None if any(syndrome) else []


@right("decode", qw.families.repetition(4), max_weight=2)
def by_breaking_ties(syndrome, known=table(qw.families.repetition(4), "X", 2)):  # noqa: B008
    return known[syndrome]


@right("decode", sites=[0, 1], max_weight=1)
def by_knowing_the_sites(syndrome):
    return [] if not syndrome[0] else [("X", int(syndrome[1]))]


class Pauli(enum.StrEnum):
    X = "X"


Fix = collections.namedtuple("Fix", "pauli qubit")


@dataclasses.dataclass
class Decoder:
    known: dict
    calls: int = 0

    def __call__(self, syndrome):
        self.calls += 1
        return [Fix(Pauli.X, qubit) for _, qubit in self.known[syndrome]]


RIGHT["by_object"] = qw.Pipeline(REP, "X", decode=Decoder(TABLE))
RIGHT["by_bound_method"] = qw.Pipeline(REP, "X", decode=TABLE.get)
RIGHT["no_stage"] = qw.Pipeline(STEANE)


@wrong("decode", "unhandled", 2)
def weight_one_table(syndrome, known=table(REP, "X")):  # noqa: B008
    return known.get(syndrome)


@wrong("decode", "unhandled", 0)
def empty_is_none(syndrome):
    return TABLE[syndrome] or None


@wrong("decode", "miscorrection", 1)
def never_complements(syndrome):
    return [("X", check + 1) for check, bit in enumerate(np.cumsum(syndrome) % 2) if bit]


@wrong("decode", "miscorrection", 1)
def phase_error(syndrome):
    return [("Y", qubit) for _, qubit in TABLE[syndrome]]


@wrong("decode", "invalid-correction", 1, STEANE, "XYZ")
def forgets_the_z_half(syndrome):
    return by_hamming_index(syndrome)[:1]


@wrong("decode", "malformed", 1)
def swapped_pair(syndrome):
    return [(qubit, pauli) for pauli, qubit in TABLE[syndrome]]


@wrong("decode", "malformed", 1)
def qubit_past_the_code(syndrome):
    return [(pauli, qubit + 5) for pauli, qubit in TABLE[syndrome]]


@wrong("decode", "malformed", 0)
def nonsense(syndrome):
    return 42


@wrong("decode", "malformed", 0)
def endless_decision(syndrome):
    return itertools.repeat(("X", 0))


@wrong("decode", "unstable", 0)
def shared_default(syndrome, decision=[]):  # noqa: B006
    decision += TABLE[syndrome]
    return decision


@right("recover", STEANE, "XYZ")
def recover_by_pauli_string(q, decision):
    product = stim.PauliString(7)
    for pauli, qubit in decision:
        product[qubit] = pauli
    q.do(product)


@right("recover", STEANE, "XYZ")
def recover_by_cliffords(q, decision):
    for pauli, qubit in decision:
        if pauli in "XY":
            q.h(qubit)
            q.z(qubit)
            q.h(qubit)
        if pauli != "X":
            q.s(qubit, qubit)


@right("recover", extract=one_ancilla)
def recover_up_to_a_stabilizer(q, decision):
    q.z(0, 3)
    q.x(*(qubit for _, qubit in decision))
    if q.measure(5):
        q.x(5)


@right("recover")
def recover_by_popping(q, decision):
    while decision:
        pauli, qubit = decision.pop()
        q.do(stim.Circuit(f"{pauli} {qubit}"))


@right("recover", qw.families.rotated_surface(3), "XZ", max_weight=2)
def recover_without_y(q, decision):
    for pauli, qubit in decision:
        {"X": q.x, "Z": q.z}[pauli](qubit)


@wrong("recover", "mismatch", 2)
def recover_first_only(q, decision):
    for _, qubit in decision[:1]:
        q.x(qubit)


@wrong("recover", "mismatch", 1)
def recover_with_y(q, decision):
    q.y(*(qubit for _, qubit in decision))


@wrong("recover", "mismatch", 0)
def recover_measures_data(q, decision):
    q.measure(0)
    q.x(*(qubit for _, qubit in decision))


@wrong("recover", "unhandled", 1, STEANE, "XYZ")
def recover_lacks_y(q, decision):
    for pauli, qubit in decision:
        {"X": q.x, "Z": q.z}[pauli](qubit)


@right("read", rounds=3, last_round="noisy", extract=one_ancilla, decode=by_table)
def majority(records):
    return tuple(sum(votes) >= 2 for votes in zip(*records, strict=True))


@right("read", rounds=3, last_round="noisy", extract=array_record)
def majority_in_numpy(records):
    return np.sum(records, axis=0) > 1


@right("read", rounds=3, last_round="noisy")
def until_two_agree(records):
    return next((a for a, b in itertools.pairwise(records) if a == b), records[-1])


@right("read", rounds=5, decode=by_table)
def last_record(records):
    return tuple(records[-1])


@wrong("read", "mismatch", 1, rounds=3)
def stale_round(records):
    return records[0]


@wrong("read", "mismatch", 1, rounds=4)
def off_by_one_round(records):
    return records[-2]


@wrong("read", "mismatch", 1, rounds=3)
def dropped_round(records):
    return [sum(votes) >= 2 for votes in zip(*records[:-1], strict=True)]


@wrong("read", "mismatch", 1, rounds=3, last_round="noisy")
def trusts_a_noisy_record(records):
    return records[-1]
