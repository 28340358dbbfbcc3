"""Which gate causes which errors, from one model of the circuit with each gate's noise tagged."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import stim

from qecwitness.circuits.operations import Operation, qubit_groups, role_of
from qecwitness.model.circuits import compacted
from qecwitness.model.dem import ParsedDem
from qecwitness.model.faults import FaultModel
from qecwitness.model.sparse import row_hashes
from qecwitness.model.target import Target

_TAGGED_ERROR = re.compile(r"error\[(\d+)\](\(.*?\))")


class Causes(NamedTuple):
    """A gate is one name on the same qubits, in every round. So is a channel that has no gate.

    Attributes:
        ticks: how many TICKs come before each gate's first noise.
        chances: shape (gates, atoms): the probability that the gate causes the atom.
    """

    gates: list[Operation]
    ticks: list[int]
    chances: sp.csr_array


def find_causes(target: Target, circuit: stim.Circuit, model: FaultModel) -> Causes:
    """`model` has some of the target's atoms, those of erasures without their heralds."""
    circuit, qubits = compacted(circuit.without_tags())
    tagger = _Tagger(first_tag := model.num_observables)
    tagged = stim.Circuit("\n".join(tagger.lines(circuit)))
    try:
        dem = tagged.detector_error_model(approximate_disjoint_errors=True)
    except ValueError:  # as for the circuit's own model, Stim may fail to fold a loop
        dem = tagged.detector_error_model(approximate_disjoint_errors=True, flatten_loops=True)
    # As one more observable, a tag keeps each gate's errors apart when equal ones are merged.
    errors = ParsedDem(stim.DetectorErrorModel(_TAGGED_ERROR.sub(r"error\2 L\1", str(dem)))).model

    visible = np.ones(model.num_detectors, np.uint8)
    visible[target.heralds.detectors if target.heralds else []] = 0
    symptoms = [errors.detectors.multiply(visible), errors.observables[:, :first_tag]]
    hashes = row_hashes(sp.hstack(symptoms, format="csr"))
    order = np.argsort(model.symptom_hashes)
    atoms = order.take(np.searchsorted(model.symptom_hashes[order], hashes), mode="clip")
    discarding = [detector for detector in target.postselected if not visible[detector]]
    kept = np.diff(errors.detectors[:, discarding].indptr) == 0
    causing = np.flatnonzero(kept & (model.symptom_hashes[atoms] == hashes))
    tags = errors.observables[causing][:, first_tag:].tocoo()
    causing = causing[tags.row]
    return Causes(
        [Operation(name, tuple(qubits[q] for q in some)) for name, some in tagger.tags],
        tagger.ticks,
        sp.csr_array(
            (errors.probabilities[causing], (tags.col, atoms[causing])),
            shape=(len(tagger.ticks), model.num_atoms),
        ),
    )


class _Tagger:
    def __init__(self, first_tag: int) -> None:
        self.tags: dict[Operation, int] = {}
        self.ticks: list[int] = []
        self._first_tag, self._tick = first_tag, 0

    def lines(self, circuit: stim.Circuit) -> Iterator[str]:
        layer: list[stim.CircuitInstruction] = []
        for item in circuit:
            if item.name not in ("REPEAT", "TICK"):
                layer.append(item)
                continue
            yield from self._layer(layer)
            layer = []
            if isinstance(item, stim.CircuitRepeatBlock):
                body = item.body_copy()
                yield from (f"REPEAT {item.repeat_count} {{", *self.lines(body), "}")
                self._tick += (item.repeat_count - 1) * body.num_ticks
            else:
                self._tick += 1
        yield from self._layer(layer)

    def _layer(self, lines: list[stim.CircuitInstruction]) -> Iterator[str]:
        """Writes each noisy instruction as single ones, tagged with their owners."""
        roles = [role_of(line) for line in lines]
        operations: dict[int, list[tuple[int, Operation]]] = {}
        for place, line in enumerate(lines):
            if roles[place] not in ("noise", "other"):
                for group in qubit_groups(line):
                    for qubit in group:
                        operations.setdefault(qubit, []).append(
                            (place, Operation(line.name, group))
                        )
        for place, line in enumerate(lines):
            if not stim.gate_data(line.name).is_noisy_gate and line.name != "MPAD":
                yield str(line)
                continue
            arguments = f"({','.join(map(repr, some))})" if (some := line.gate_args_copy()) else ""
            for group, targets in zip(qubit_groups(line), _written_groups(line), strict=True):
                owner = Operation(line.name, () if line.name == "MPAD" else group)
                if roles[place] == "noise" and group:
                    owner = _owner(owner, place, operations.get(group[0], []))
                if owner not in self.tags:
                    self.tags[owner] = self._first_tag + len(self.ticks)
                    self.ticks.append(self._tick)
                yield f"{line.name}[{self.tags[owner]}]{arguments} {targets}"
            if not line.targets_copy():  # an empty E still starts a chain of ELSEs
                yield str(line)


def _owner(channel: Operation, place: int, nearby: list[tuple[int, Operation]]) -> Operation:
    """The operation of this tick that it follows or else precedes; best, one on the same qubits."""
    before = [operation for at, operation in nearby if at < place][-1:]
    after = [operation for at, operation in nearby if at > place][:1]
    covering = [each for each in before + after if set(channel.qubits) <= set(each.qubits)]
    return min(covering, key=lambda each: len(each.qubits), default=channel)


def _written_groups(line: stim.CircuitInstruction) -> list[str]:
    text = str(line)
    words = (text.partition(")")[2] if "(" in text else text.partition(" ")[2]).split()
    if line.name in ("E", "ELSE_CORRELATED_ERROR"):
        return [" ".join(words)] if words else []
    size = 2 if stim.gate_data(line.name).is_two_qubit_gate else 1
    return [" ".join(words[k : k + size]) for k in range(0, len(words), size)]
