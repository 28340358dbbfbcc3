"""The three-qubit repetition code, once right and once with a wrong table entry.

qecwitness test examples/pipelines/repetition.py:pipeline
qecwitness test examples/pipelines/repetition.py:buggy
"""

import qecwitness as qw

code = qw.Code(["Z0*Z1", "Z1*Z2"])


def extract(q):
    record = []
    for a, b in [(0, 1), (1, 2)]:
        q.reset(3)
        q.cx(a, 3)
        q.cx(b, 3)
        record.append(q.measure(3))
    return record


def read(record):
    return tuple(record)


def decode(syndrome):
    return {(0, 0): [], (1, 0): [("X", 0)], (1, 1): [("X", 1)], (0, 1): [("X", 2)]}.get(syndrome)


def buggy_decode(syndrome):
    if syndrome == (1, 0):
        return [("X", 1)]
    return decode(syndrome)


def recover(q, decision):
    for pauli, qubit in decision:
        {"X": q.x, "Y": q.y, "Z": q.z}[pauli](qubit)


stages = {"extract": extract, "read": read, "recover": recover}
pipeline = qw.Pipeline(code, errors="X", max_weight=1, decode=decode, **stages)
buggy = qw.Pipeline(code, errors="X", max_weight=1, decode=buggy_decode, **stages)
