"""The ways of putting a syndrome into words. Each depends on the syndrome alone."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecwitness.gym.bits import unpack
from qecwitness.gym.geometry import ANCILLA, Detector, Geometry
from qecwitness.gym.options import STYLES, EpisodeOptions, PromptStyle, require_one_of
from qecwitness.gym.prose import NO_CORRECTION
from qecwitness.model.faults import FaultModel, Packed

END_OF_COMPACT_PROMPT = "="

_FLIPPED_BY = {"Z": "X or Y", "X": "Z or Y", "Y": "X or Z"}
_MOST_LISTED_ERRORS = 500  # about 8,000 tokens, which a general model can still read


class Wording(NamedTuple):
    """How a geometry prompt opens, and what it calls each detector and each check."""

    introduction: str
    events: list[str]
    checks: list[str]


class Prompter:
    def __init__(
        self, tag: str, wording: Wording, net_syndromes: Callable[[Packed], Packed]
    ) -> None:
        self.tag, self._introduction, self._net_syndromes = tag, wording.introduction, net_syndromes
        self._tokens = _words(f" D{index}" for index in range(len(wording.events)))
        self._events, self._checks = _words(wording.events), _words(wording.checks)

    def __call__(
        self, events: Packed, style: PromptStyle = EpisodeOptions.prompt_style
    ) -> list[str]:
        require_one_of(STYLES, "prompt_style", style)
        if style != "geometry":
            tokens = _join_fired(events, self._tokens, "")
            if style == "parity" and len(self._checks):
                odd_checks = _join_fired(self._net_syndromes(events), " " + self._checks, "")
                tokens = list(map(str.__add__, tokens, odd_checks))
            return [f"{self.tag}{fired} {END_OF_COMPACT_PROMPT}" for fired in tokens]
        changes = _join_fired(events, self._events, ", ")
        endings = [""] * len(events)
        if len(self._checks):
            nets = _join_fired(self._net_syndromes(events), self._checks, ", ")
            endings = [f"Checks with odd net parity: {odd or 'no checks'}\n" for odd in nets]
        return [
            f"{self._introduction}Detection events: {fired or 'no events'}\n{ending}Answer:"
            for fired, ending in zip(changes, endings, strict=True)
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


def _span(what: str, letter: str, count: int) -> str:
    return f"{what}s {letter}0 to {letter}{count - 1}" if count > 1 else f"the {what} {letter}0"


def about_model(model: FaultModel) -> Wording:
    likeliest = np.sort(np.argsort(-model.probabilities, kind="stable")[:_MOST_LISTED_ERRORS])
    errors = (f"{model.probabilities[i]:.2g}: {model.atom(i)}" for i in likeliest.tolist())
    which = (
        "Each" if len(likeliest) == model.num_atoms else f"Of the {len(likeliest)} likeliest, each"
    )
    introduction = (
        f"You are decoding a quantum experiment with {_span('detector', 'D', model.num_detectors)} "
        f"and {_span('logical observable', 'L', model.num_observables)}. Its {model.num_atoms} "
        f"errors happen independently. {which} is listed with its probability and what it flips:\n"
        f"{'; '.join(errors)}\n"
        "A detection event is a detector that was flipped an odd number of times. Find the errors "
        "that most likely caused the events, and name the observables that they flip an odd number "
        "of times. Reply only with observables separated by commas, such as L0, or with the word "
        f"{NO_CORRECTION}.\n\n"
    )
    return Wording(introduction, [f"D{index}" for index in range(model.num_detectors)], [])


def about_lattice(geometry: Geometry) -> Wording:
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
    named = all(check.basis != ANCILLA for check in geometry.checks)
    ancillas = "Other ancillas, which the readout does not see, with the qubits that they meet"
    for seen, title in [
        (True, "Checks that the readout sees, with their qubits"),
        (False, "Other checks, whose events only hint at Y errors" if named else ancillas),
    ]:
        checks = [check for check in geometry.checks if check.read_out == seen]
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
    read_out = [check.name for check in geometry.checks if check.read_out]
    return Wording("\n".join(lines), list(map(_event, geometry.detectors)), read_out)
