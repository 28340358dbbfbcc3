"""Three noisy rounds on the Steane code: a right vote, and one that misses the last round.

qecwitness test examples/pipelines/history.py:pipeline
qecwitness test examples/pipelines/history.py:buggy
"""

import qecwitness as qw

code = qw.families.steane()


def extract(q):
    return [q.measure_observable(check) for check in code.checks]


def vote(records):
    return tuple(sum(bits) >= 2 for bits in zip(*records, strict=True))


def decode(syndrome):
    z, x = (4 * a + 2 * b + c for a, b, c in (syndrome[:3], syndrome[3:]))
    return [(pauli, index - 1) for pauli, index in (("X", x), ("Z", z)) if index]


shared = {"extract": extract, "decode": decode, "rounds": 3, "last_round": "noisy"}
pipeline = qw.Pipeline(code, read=vote, **shared)
buggy = qw.Pipeline(code, read=lambda records: vote(records[:-1]), **shared)
