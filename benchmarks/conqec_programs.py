"""Writes the source programs of the ConQEC evaluation: plain Python, keyed by fired checks."""

import numpy as np

import qecwitness as qw
from qecwitness.model import gf2

TEMPLATE = """\
import qecwitness as qw

code = {code}
ANCILLA = code.num_qubits


def extract(q):
    record = []
    for check in code.supports:
        q.reset(ANCILLA)
        for pauli, qubit in check:
            {gate}
        record.append(q.measure(ANCILLA))
    return record


def read(record):
    return tuple(record)

{decoder}

def recover(q, decision):
    for pauli, qubit in decision:
        {{"X": q.x, "Y": q.y, "Z": q.z}}[pauli](qubit)


pipeline = qw.Pipeline(
    code, {errors!r}, {weight}, extract=extract, read=read, decode=decode, recover=recover
)
"""
ANY_GATE = """if pauli == "X":
                q.xcx(qubit, ANCILLA)
            else:
                q.cx(qubit, ANCILLA)"""
FIRED = "    fired = tuple(check for check, bit in enumerate(syndrome) if bit)\n"


def tanner(bits, checks):
    """A classical check matrix with distinct random columns of weight 3, and even rows."""
    rng, columns, used = np.random.default_rng(0), [], np.zeros(checks)
    while len(columns) < bits:
        column = set(np.argsort(used + 2 * rng.random(checks))[:3].tolist())
        if column not in columns:
            columns.append(column)
            used[list(column)] += 1
    return gf2.matrix_of(columns, checks).T.toarray().tolist()


def ldpc(bits, checks):
    """The hypergraph product of a random code with itself, on bits**2 + checks**2 qubits."""
    return f"qw.families.hypergraph_product({tanner(bits, checks)})"


PROGRAMS = {
    "repetition-3": ("qw.families.repetition(3)", "X"),
    "repetition-101": ("qw.families.repetition(101)", "X"),
    "repetition-1500": ("qw.families.repetition(1500)", "X"),
    "surface-25": ("qw.families.rotated_surface(5)", "XYZ"),
    "toric-98": ("qw.families.toric(7)", "XYZ"),
    "toric-1058": ("qw.families.toric(23)", "XYZ"),
    "bicycle-144": ("qw.families.bivariate_bicycle(12, 6)", "XYZ"),
    "ldpc-1000": (ldpc(26, 18), "XYZ"),
    "colour-19": ("qw.families.colour(5)", "XYZ"),
    "colour-169": ("qw.families.colour(15)", "XYZ"),
    "steane-7": ("qw.families.steane()", "XYZ"),
    "shor-9": ("qw.families.shor()", "XYZ"),
    "five-qubit-5": ("qw.families.five_qubit()", "XYZ"),
}


def source(code, errors, style="table"):
    """A program that corrects every single error, by a table or an if-chain that is written out."""
    built = eval(code, {"qw": qw})  # One of the expressions above.
    cases = {(): []}
    for qubit in range(built.num_qubits):
        for pauli in errors:
            fired = tuple(np.flatnonzero(bytearray(built.syndrome([(pauli, qubit)]))).tolist())
            cases.setdefault(fired, [(pauli, qubit)])
    if style == "table":
        rows = "".join(f"    {fired}: {decision},\n" for fired, decision in cases.items())
        decoder = f"\nTABLE = {{\n{rows}}}\n\n\ndef decode(syndrome):\n{FIRED}"
        decoder += "    return TABLE.get(fired)\n"
    else:
        rows = "".join(f"    if fired == {f}:\n        return {d}\n" for f, d in cases.items())
        decoder = f"\ndef decode(syndrome):\n{FIRED}{rows}    return None\n"
    return _fill(code, errors, 1, decoder)


def pair_source(code, errors):
    """A program that also corrects two errors on one check. It builds its table as it loads."""
    decoder = f"""
FLIPS = {{(pauli, qubit): set() for pauli in {errors!r} for qubit in range(code.num_qubits)}}
TOUCHING = []
for check, support in enumerate(code.supports):
    TOUCHING.append([(p, qubit) for letter, qubit in support for p in {errors!r} if p != letter])
    for error in TOUCHING[-1]:
        FLIPS[error].add(check)
TABLE = {{tuple(sorted(fired)): [error] for error, fired in FLIPS.items()}} | {{(): []}}
for errors in TOUCHING:
    for a, b in itertools.combinations(errors, 2):
        TABLE.setdefault(tuple(sorted(FLIPS[a] ^ FLIPS[b])), [a, b])


def decode(syndrome):
    return TABLE.get(tuple(itertools.compress(range(len(syndrome)), syndrome)))
"""
    return "import itertools\n\n" + _fill(code, errors, 2, decoder)


def matching_source(n):
    """The repetition code with a decoder for faults of any weight."""
    decoder = """
def decode(syndrome):
    edges = [0, *(check + 1 for check, bit in enumerate(syndrome) if bit), ANCILLA]
    runs = [range(start, end) for start, end in zip(edges, edges[1:])]
    lighter = min(runs[1::2], runs[::2], key=lambda side: sum(map(len, side)))
    return [("X", qubit) for run in lighter for qubit in run]
"""
    return _fill(f"qw.families.repetition({n})", "X", 2, decoder)


def _fill(code, errors, weight, decoder):
    gate = "q.cx(qubit, ANCILLA)" if "repetition" in code else ANY_GATE
    return TEMPLATE.format(code=code, errors=errors, weight=weight, decoder=decoder, gate=gate)
