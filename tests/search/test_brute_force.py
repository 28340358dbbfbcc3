"""Whole runs on random small circuits, against a brute force that shares no code with them."""

import functools
import itertools
import math
import operator
import random
from collections import defaultdict

import numpy as np
import pytest
import stim

import qecwitness as qw

HERALD_ODDS = [(1, 1, 1, 1), (1, 1, 0, 0), (1, 1, 0, 1), (0, 1, 2, 5), (9, 1, 1, 9), (0, 1, 0, 0)]


class Experiment:
    """Bell pairs, so that X and Z on a qubit each flip one result. Detectors are random parities.

    A symptom is an integer: bit 0 is the observable, and bit 1 + k is detector k.
    """

    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        n = draw.randint(2, 4)
        pairs = " ".join(f"{q} {q + n}" for q in range(n))
        rows = [
            draw.sample(range(2 * n), draw.randint(1, 3)) for _ in range(2 * n - draw.randint(0, 2))
        ]
        rows[0] = draw.sample(range(2 * n), 1)
        if draw.random() < 0.5:  # a chain, for a high distance
            rows[1:] = [[k, k + 1] for k in range(2 * n - 1)]
        flips = [sum(1 << k for k, row in enumerate(rows) if bit in row) for bit in range(2 * n)]
        paulis = [
            {"I": 0, "X": flips[q + n], "Y": flips[q + n] ^ flips[q], "Z": flips[q]}
            for q in range(n)
        ]
        lines, ordinary, self.channels = (
            [f"H {' '.join(map(str, range(n)))}", f"CX {pairs}"],
            {},
            [],
        )
        heralds = []
        for q in draw.sample(range(n), draw.choice([0, n - 1, n, n])):
            odds = [0.02 * x for x in draw.choice(HERALD_ODDS)]
            lines.append(f"HERALDED_PAULI_CHANNEL_1({', '.join(map(str, odds))}) {q}")
            heralds.append(len(rows) + len(heralds))
            outcomes = defaultdict(float)
            for letter, p in zip("IXYZ", odds, strict=True):
                outcomes[paulis[q][letter] | 1 << heralds[-1]] += p
            self.channels.append({symptom: p for symptom, p in outcomes.items() if p})
        for _ in range(draw.randint(0 if heralds else 5, 5 if heralds else 8)):
            q, letter, p = draw.randrange(n), draw.choice("XYZ"), draw.choice([0.003, 0.02, 0.1])
            lines.append(f"{letter}_ERROR({p}) {q}")
            before = ordinary.get(paulis[q][letter], 0)
            ordinary[paulis[q][letter]] = before * (1 - p) + p * (1 - before)
        ordinary.pop(0, None)
        self.erasures = len(self.channels)
        self.channels += [{symptom: p} for symptom, p in ordinary.items()]
        lines += [f"CX {pairs}", f"H {' '.join(map(str, range(n)))}"]
        lines.append(f"M {' '.join(map(str, range(2 * n)))}")
        rows += [[k - len(heralds)] for k in range(len(heralds))]
        self.discarding = sum(1 << k for k in range(1, len(rows)) if draw.random() < 0.15)
        for k, row in enumerate(rows):
            name = (
                f"DETECTOR(0, 0, 0, {self.discarding >> k & 1})" if k else "OBSERVABLE_INCLUDE(0)"
            )
            lines.append(" ".join([name, *(f"rec[{bit - 2 * n}]" for bit in row)]))
        self.circuit = stim.Circuit("\n".join(lines))

        self.faults, self.total, self.best = [], defaultdict(float), defaultdict(float)
        choices = [[(0, 1 - sum(c.values())), *c.items()] for c in self.channels]
        for choice in itertools.product(*choices):
            atoms, p = [s for s, _ in choice if s], math.prod(p for _, p in choice)
            symptom = functools.reduce(operator.xor, atoms, 0)
            self.total[symptom] += p
            self.best[symptom] = max(self.best[symptom], p)
            if not symptom & self.discarding:
                erased = sum(bool(s) for s, _ in choice[: self.erasures])
                self.faults.append((frozenset(atoms), erased, symptom))

    def distance(self):
        """The fewest channels within which two faults differ by a logical error, heralds aside."""
        for size in range(1, len(self.channels) + 1):
            for chosen in itertools.combinations(range(len(self.channels)), size):
                ways = [[*self.channels[k], *[0] * (k >= self.erasures)] for k in chosen]
                symptoms = {functools.reduce(operator.xor, way) for way in itertools.product(*ways)}
                heralds = -1 << self.circuit.num_detectors + 1 - self.erasures
                if any(s ^ 1 in symptoms for s in symptoms if not s & self.discarding & heralds):
                    return size
        return None

    def lead(self, symptom):
        """Above 1 if its class is clearly likelier than the other."""
        rules = (self.total, 2), (self.best, 1.1)
        return min(odds[symptom] / max(ratio * odds[symptom ^ 1], 1e-300) for odds, ratio in rules)


def lookup(table):
    """It raises on a syndrome that no kept shot has."""
    return lambda dem: lambda events: [table[tuple(np.flatnonzero(events).tolist())]]


def detectors_of(symptom):
    return tuple(k for k in range(symptom.bit_length()) if symptom >> k + 1 & 1)


@pytest.mark.parametrize("seed", [*range(40), 199, 372, 589])  # in the last, Stim splits wrongly
def test_a_pass_hides_no_avoidable_failure_and_every_finding_is_one(seed):
    world = Experiment(seed)
    if not world.channels:
        pytest.skip("no noise")
    table = {
        detectors_of(s): int(world.total[s | 1] > world.total[s & ~1]) for *_, s in world.faults
    }
    light = sorted({detectors_of(s) for atoms, _, s in world.faults if len(atoms) <= 3})
    for syndrome in world.random.sample(light, min(len(light), seed % 3)):
        table[syndrome] ^= 1
    options = {"postselect_detectors_with_non_zero_4th_coord": True}
    run = qw.test(world.circuit, lookup(table), strict=True, replays=6000, workers=1, **options)
    distance = world.distance()
    assert (run.distance, run.distance_exact) == (distance, True)

    wrong = [fault for fault in world.faults if table[detectors_of(fault[2])] != fault[2] & 1]
    promised = [
        (atoms, symptom)
        for atoms, erased, symptom in wrong
        if len(atoms) <= 1 or 2 * len(atoms) - erased < (distance or 0)
    ]
    clear = {atoms for atoms, _, symptom in wrong if world.lead(symptom) > 1.001}
    for finding in run.findings:
        atoms = [sum(2 << d for d in a["detectors"]) + len(a["observables"]) for a in finding.fault]
        [symptom] = [s for fault, _, s in wrong if fault == frozenset(atoms)]
        assert finding.kind == "miscorrection"
        assert world.lead(symptom) > 0.999
        assert distance is None or (frozenset(atoms), symptom) in promised
    if not run.findings:
        assert run.status == "passed"
        assert not [atoms for atoms in clear if len(atoms) <= run.exhaustive_weight]
        assert not clear & {atoms for atoms, _ in promised}
