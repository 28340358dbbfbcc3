"""The ways of putting a syndrome into words. Each depends on the syndrome alone."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from qecwitness.gym.bits import unpack
from qecwitness.gym.effects import Effects
from qecwitness.gym.geometry import Detector, Geometry
from qecwitness.gym.options import STYLES, EpisodeOptions, PromptStyle, require_one_of
from qecwitness.gym.prose import NO_CORRECTION
from qecwitness.model.faults import Packed

END_OF_COMPACT_PROMPT = "="

_FLIPPED_BY = {"Z": "X or Y", "X": "Z or Y", "Y": "X or Z"}


class Prompter:
    def __init__(self, tag: str, geometry: Geometry, effects: Effects) -> None:
        self.tag = tag
        self._effects = effects
        self._introduction = _introduction(geometry)
        self._tokens = _words(f" D{index}" for index in range(len(geometry.detectors)))
        self._events = _words(map(_event, geometry.detectors))
        self._checks = _words(check.name for check in geometry.checks if check.read_out)

    def __call__(
        self, events: Packed, style: PromptStyle = EpisodeOptions.prompt_style
    ) -> list[str]:
        require_one_of(STYLES, "prompt_style", style)
        if style != "geometry":
            tokens = _join_fired(events, self._tokens, "")
            if style == "parity":
                odd_checks = _join_fired(
                    self._effects.net_syndromes(events), " " + self._checks, ""
                )
                tokens = list(map(str.__add__, tokens, odd_checks))
            return [f"{self.tag}{fired} {END_OF_COMPACT_PROMPT}" for fired in tokens]
        changes = _join_fired(events, self._events, ", ")
        nets = _join_fired(self._effects.net_syndromes(events), self._checks, ", ")
        return [
            f"{self._introduction}Detection events: {fired or 'no events'}\n"
            f"Checks with odd net parity: {odd or 'no checks'}\nAnswer:"
            for fired, odd in zip(changes, nets, strict=True)
        ]

    def vocabulary(self, style: PromptStyle) -> list[str]:
        """Every word that a compact or a parity prompt can have. None has a word twice."""
        checks: list[str] = self._checks.tolist() if style == "parity" else []
        return [self.tag, *map(str.strip, self._tokens), *checks, END_OF_COMPACT_PROMPT]


def _words(words: Iterable[str]) -> NDArray[np.object_]:
    return np.array(list(words), object)


def _join_fired(packed: Packed, words: NDArray[np.object_], separator: str) -> list[str]:
    """For each row, the words of its set bits."""
    shots, bits = np.divmod(np.flatnonzero(unpack(packed, len(words)).view(bool)), len(words))
    fired = words[bits].tolist()
    ends = np.searchsorted(shots, np.arange(len(packed) + 1)).tolist()
    return [separator.join(fired[start:end]) for start, end in itertools.pairwise(ends)]


def _event(detector: Detector) -> str:
    when = "at readout" if detector.round is None else f"in round {detector.round}"
    return f"{detector.check} {when}"


def _listed(qubits: Sequence[int]) -> str:
    return " ".join(map(str, qubits))


def _introduction(geometry: Geometry) -> str:
    count = len(geometry.bases)
    rounds = max(detector.round or 0 for detector in geometry.detectors)
    lines = [
        f"You are decoding a quantum memory with {count} data qubits, numbered 0 to {count - 1}. "
        f"Its checks were measured for {rounds} noisy round{'s' * (rounds != 1)}, and then the "
        "data qubits were read out."
    ]
    if geometry.positions:
        places = (f"{q} ({x:g},{y:g})" for q, (x, y) in enumerate(geometry.positions))
        lines.append(f"Qubit positions (x,y): {', '.join(places)}")
    for basis in sorted(set(geometry.bases)):
        qubits = [q for q, letter in enumerate(geometry.bases) if letter == basis]
        which = "Every qubit is" if len(qubits) == count else f"Qubits {_listed(qubits)} are"
        lines.append(f"{which} read out in the {basis} basis, which {_FLIPPED_BY[basis]} flips.")
    for read_out, title in [
        (True, "Checks that the readout sees, with their qubits"),
        (False, "Other checks, whose events only hint at Y errors"),
    ]:
        checks = [check for check in geometry.checks if check.read_out == read_out]
        if checks:
            lines.append(f"{title}: {'; '.join(f'{c.name}: {_listed(c.qubits)}' for c in checks)}")
    lines += [
        f"Logical observable: the parity of qubits {_listed(o)}" for o in geometry.observables
    ]
    lines.append(
        "A detection event is a change in a check's result. A data error changes the checks on "
        "that qubit. A wrong measurement changes one check in two rounds in a row, and needs no "
        "correction.\n"
        "Give the likeliest error left on the data qubits, with as few qubits as possible. It must "
        "flip exactly the checks with odd net parity. Reply only with qubit:Pauli pairs separated "
        f"by commas, such as 0:X, 2:Z, or with the word {NO_CORRECTION}.\n\n"
    )
    return "\n".join(lines)
