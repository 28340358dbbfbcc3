"""Shor's error correction of any CSS code, with verified cat states, and those states alone."""

import itertools

import qecwitness as qw


def attempt_cat(q, cat, verifier, checks):
    q.reset(*cat)
    q.h(cat[0])
    for pair in itertools.pairwise(cat):
        q.cx(*pair)
    for _ in range(checks):
        for a, b in itertools.pairwise(cat):
            q.reset(verifier)
            q.cx(a, verifier, b, verifier)
            if q.measure(verifier):
                return False
    return True


def cat_state(size, t):
    code = qw.Code([f"Z{i}*Z{i + 1}" for i in range(size - 1)])
    return qw.Gadget(code, lambda q: attempt_cat(q, range(size), size, t), t, prepares=["X" * size])


def correction(code, t, decode, agreeing=None):
    """`decode(syndrome)` gives (pauli, qubit) pairs. Rounds repeat until t + 1 in a row agree."""
    supports, verifier, needed = code.supports, code.num_qubits, agreeing or t + 1

    def measure_check(q, support):
        cat = range(verifier + 1, verifier + 1 + len(support))
        while not attempt_cat(q, cat, verifier, t):
            pass
        for ancilla, (pauli, qubit) in zip(cat, support, strict=True):
            (q.cx if pauli == "X" else q.cz)(ancilla, qubit)
        q.h(*cat)
        return sum(q.measure_many(*cat)) % 2

    def measure_round(q):
        return sum(measure_check(q, support) << k for k, support in enumerate(supports))

    def agreed(q):
        last, streak = None, 0
        while streak < needed:
            word = measure_round(q)
            last, streak = word, streak + 1 if word == last else 1
        return last

    def recover(q, word):
        for pauli, qubit in decode([word >> k & 1 for k in range(len(supports))]):
            (q.x if pauli == "X" else q.z)(qubit)

    return qw.Gadget(code, lambda q: recover(q, agreed(q)), t)


def lookup(code):
    """A lightest X error and a lightest Z error for every syndrome."""
    tables = {}
    for pauli in "XZ":
        tables[pauli] = table = {code.syndrome([]): []}
        for error in (queue := [[]]):
            for qubit in range(code.num_qubits):
                heavier = [*error, (pauli, qubit)]
                if table.setdefault(code.syndrome(heavier), heavier) is heavier:
                    queue.append(heavier)
    seen = {p: [support[0][0] != p for support in code.supports] for p in "XZ"}
    return lambda bits: [pair for p in "XZ" for pair in tables[p][tuple(map(min, bits, seen[p]))]]


STEANE = qw.families.steane()
steane = correction(STEANE, 1, lookup(STEANE))
cat = cat_state(8, 3)
