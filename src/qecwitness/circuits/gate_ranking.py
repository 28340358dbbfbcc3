"""Ranks gates by how many of the lightest logical errors pass through them."""

import numpy as np
from msgspec import Struct

from qecwitness.circuits.causes import Causes
from qecwitness.model.sparse import row_indices
from qecwitness.reference.lightest import Lightest

_MOST_RANKED = 10


class RankedGate(Struct):
    """One gate, over all rounds, or a noise channel that belongs to no gate.

    Attributes:
        tick: how many TICKs come before its first use.
        logicals: the lightest logical errors that hold a fault which it can cause.
    """

    gate: str
    qubits: list[int]
    tick: int
    logicals: int


def rank_gates(lightest: Lightest, causes: Causes) -> list[RankedGate]:
    """Of gates that tie, the first is that which is most to blame for the faults that it shares.

    A hook error has few causes, and an ordinary error of a data qubit has many.
    """
    chances, by_atom = causes.chances, lightest.by_atom()
    blame = chances @ (by_atom / np.maximum(chances.sum(axis=0), np.finfo(float).tiny))
    # A logical may pass one gate in two rounds, so this sum is only a bound, to save exact counts.
    most = chances.astype(bool) @ by_atom * (1 + 1e-9)
    ranked: list[tuple[int, float, int]] = []
    for gate in np.argsort(-most, kind="stable").tolist():
        if not most[gate] or (len(ranked) == _MOST_RANKED and most[gate] < -ranked[-1][0]):
            break
        # Rounding lets gates that differ only by the order of a sum keep that of the circuit.
        entry = -lightest.through(row_indices(chances, gate)), -float(f"{blame[gate]:.9g}"), gate
        ranked = sorted([*ranked, entry])[:_MOST_RANKED]
    return [
        RankedGate(causes.gates[g].name, list(causes.gates[g].qubits), causes.ticks[g], -negated)
        for negated, _, g in ranked
    ]
