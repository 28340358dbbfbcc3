"""The rotated surface code memory experiment, in the gates of SI1000: CZ, H, reset and measure."""

from collections.abc import Iterable
from typing import NamedTuple

import stim

# The corner of its plaquette that a check visits in each CZ layer. The two orders differ so that
# a fault half way through spreads across a logical operator and not along it.
_CORNERS = {"X": [(1, 0), (0, 0), (1, 1), (0, 1)], "Z": [(1, 0), (1, 1), (0, 0), (0, 1)]}


class SurfaceSpec(NamedTuple):
    """A rotated surface code memory under SI1000 noise."""

    distance: int
    rounds: int
    p: float
    basis: str = "Z"

    def __str__(self) -> str:
        return f"d={self.distance},rounds={self.rounds},p={self.p},basis={self.basis}"

    @property
    def size(self) -> int:
        """The number of detectors, give or take one."""
        return (self.distance**2 - 1) * self.rounds


class Plaquette(NamedTuple):
    """A check. `visits` has its data qubit in each of the four CZ layers, or None."""

    basis: str
    ancilla: int
    x: float
    y: float
    visits: tuple[int | None, ...]

    @property
    def qubits(self) -> tuple[int, ...]:
        return tuple(sorted(qubit for qubit in self.visits if qubit is not None))


def plaquettes(distance: int) -> list[Plaquette]:
    """The checks, column by column. Data qubit `x + distance * y` is at (x, y)."""
    found: list[Plaquette] = []
    inside = range(distance)
    for left in range(-1, distance):
        for top in range(-1, distance):
            basis = "X" if (left + top) % 2 else "Z"
            # X checks stick out at the top and bottom, Z checks at the left and right.
            if 0 <= (left if basis == "X" else top) < distance - 1:
                corners = [(left + right, top + down) for right, down in _CORNERS[basis]]
                visits = [
                    x + distance * y if x in inside and y in inside else None for x, y in corners
                ]
                ancilla = distance**2 + len(found)
                found.append(Plaquette(basis, ancilla, left + 0.5, top + 0.5, tuple(visits)))
    return found


def memory_circuit(distance: int, rounds: int, basis: str) -> stim.Circuit:
    """The noiseless circuit. The data are read out together with the last round's ancillas."""
    checks = plaquettes(distance)
    data, ancillas = list(range(distance**2)), [check.ancilla for check in checks]
    # CZ measures Z, so a data qubit is turned by H for as long as it meets X checks. It meets one
    # kind of check in layers 1 and 4, and the other kind in layers 2 and 3.
    turned_first = [q for q in data if sum(divmod(q, distance)) % 2 == 0]
    lines = [f"QUBIT_COORDS({q % distance}, {q // distance}) {q}" for q in data]
    lines += [f"QUBIT_COORDS({c.x}, {c.y}) {c.ancilla}" for c in checks]

    def gate(name: str, targets: Iterable[int]) -> str:
        return f"{name} {' '.join(map(str, targets))}"

    def entangle(layer: int) -> str:
        pairs = [(c.ancilla, q) for c in checks if (q := c.visits[layer]) is not None]
        return gate("CZ", (qubit for pair in pairs for qubit in pair))

    def records(head: str, offsets: Iterable[int]) -> str:
        return " ".join([head, *(f"rec[{offset}]" for offset in offsets)])

    def detector(check: Plaquette, time: int, offsets: Iterable[int]) -> str:
        return records(f"DETECTOR({check.x}, {check.y}, {time})", offsets)

    lines.append(gate(f"R{basis}", data))
    for time in range(rounds):
        first, last = time == 0, time == rounds - 1
        layers = [
            gate("R", ancillas),
            gate("H", ancillas + turned_first * first),
            *(entangle(0), gate("H", data), entangle(1), entangle(2), gate("H", data), entangle(3)),
            gate("H", ancillas + turned_first * last),
            gate("M", ancillas),
        ]
        lines.append("\nTICK\n".join(layers))
        for offset, check in enumerate(checks, start=-len(checks)):
            if not first:
                lines.append(detector(check, time, [offset, offset - len(checks)]))
            elif check.basis == basis:
                lines.append(detector(check, time, [offset]))
        lines.append(gate(f"M{basis}", data) if last else "TICK")
    for offset, check in enumerate(checks, start=-len(checks) - len(data)):
        if check.basis == basis:
            lines.append(detector(check, rounds, [offset, *(q - len(data) for q in check.qubits)]))
    logical = data[:distance] if basis == "Z" else data[::distance]
    lines.append(records("OBSERVABLE_INCLUDE(0)", (q - len(data) for q in logical)))
    return stim.Circuit("\n".join(lines))
