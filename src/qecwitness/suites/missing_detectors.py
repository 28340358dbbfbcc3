"""Finds deterministic parities that no detector covers, and writes each as a local detector."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import stim

from qecwitness.model import gf2
from qecwitness.model.circuits import rewritten, unrolled
from qecwitness.model.dem import ParsedDem
from qecwitness.model.target import error_model
from qecwitness.reference.distance import find_distance

# Stim's search for missing detectors is cubic or so: this many measurements take about 0.3 s.
_MOST_MEASUREMENTS = 2000
_SHORTENED_REPEAT = 2
# Each elimination finds the local form with a fair chance, and takes about a tenth of a second.
_ELIMINATIONS = 8


def missing_detectors(
    circuit: stim.Circuit, thorough: bool
) -> tuple[list[list[int]] | None, list[str]]:
    """Each as measurement indices, or None if they were not sought; and notes on the search."""
    notes = []
    if circuit.num_measurements > _MOST_MEASUREMENTS and not thorough:
        circuit = rewritten(circuit, most_repeats=_SHORTENED_REPEAT)
        notes = [f"Missing detectors were sought with each REPEAT cut to {_SHORTENED_REPEAT}."]
        if circuit.num_measurements > _MOST_MEASUREMENTS or not _is_sound(circuit):
            return None, [
                "Missing detectors were not sought in so large a circuit; use --thorough."
            ]
    missing = circuit.missing_detectors()
    if not len(missing):
        return [], notes
    local = sorted(map(gf2.ones, _local_forms(circuit + missing, circuit.num_detectors)))
    end = circuit.num_measurements
    lines = ("DETECTOR " + " ".join(f"rec[{m - end}]" for m in parity) for parity in local)
    if _graph_distance(circuit + stim.Circuit("\n".join(lines))) < _graph_distance(circuit):
        return [], [
            *notes,
            f"{len(local):,} more detectors could be declared, but no form was found for them "
            "that keeps the distance of the matching graph.",
        ]
    return local, notes


def _is_sound(circuit: stim.Circuit) -> bool:
    """Cutting a loop can leave detectors that look too far back, or at a random result."""
    try:
        circuit.without_noise().detector_error_model()
    except (ValueError, IndexError):
        return False
    return True


def _graph_distance(circuit: stim.Circuit) -> float:
    """0 if the errors do not split into edges."""
    parts = ParsedDem(error_model(circuit, "The circuit")).decomposition
    return find_distance(parts.parts).upper_bound if parts.matchable else 0


def _local_forms(circuit: stim.Circuit, first_new: int) -> list[int]:
    """Multiplies each new detector by others, and by observables, so that few atoms flip it.

    A vector holds the measurements of a parity in its low bits, and the atoms above them.
    """
    dem = circuit.detector_error_model(approximate_disjoint_errors=True, flatten_loops=True)
    model, shift = ParsedDem(dem).model, circuit.num_measurements
    symptoms = sp.hstack([model.detectors, model.observables], format="csr")
    parities, rng = list(_parities(circuit)), np.random.default_rng(0)
    new = range(first_new, circuit.num_detectors)
    # An atom that lost a detector flips fewer of the others, so those with many make good pivots.
    degrees = np.diff(model.detectors[:, :first_new].indptr)
    best: dict[int, tuple[int, int]] = {}
    for attempt in range(_ELIMINATIONS):
        order = np.argsort(degrees + attempt * rng.random(len(degrees)) / 2, kind="stable")
        columns = gf2.row_masks(symptoms[order].T.tocsr())
        vectors = [atoms << shift | bits for atoms, bits in zip(columns, parities, strict=True)]
        known = [vector for index, vector in enumerate(vectors) if index not in new]
        echelon = gf2.Echelon(first_pivot=shift)
        for vector in known:
            echelon.add(vector)
        found = {index: _without_pivots(vectors[index], echelon) for index in new}
        for index in new:
            others = [*known, *(found[other] for other in new if other != index)]
            found[index] = _descend(found[index], others, shift)
        sizes = {index: _size(vector, shift) for index, vector in found.items()}
        # Forms from different attempts may depend on each other, so one attempt's are kept whole.
        if not best or sum(sizes.values()) < sum(size for size, _ in best.values()):
            best = {index: (sizes[index], found[index] & ~(-1 << shift)) for index in new}
    return [parity for _, parity in best.values()]


def _without_pivots(vector: int, echelon: gf2.Echelon) -> int:
    for pivot in sorted(echelon.rows, reverse=True):
        if vector >> pivot & 1:
            vector ^= echelon.rows[pivot]
    return vector


def _descend(vector: int, others: list[int], shift: int) -> int:
    while True:
        moves = (vector ^ other for other in others if vector & other)
        better = min(moves, key=lambda move: _size(move, shift), default=vector)
        if _size(better, shift) >= _size(vector, shift):
            return vector
        vector = better


def _size(vector: int, shift: int) -> int:
    """Atoms count first, and measurements break ties."""
    return (vector >> shift).bit_count() * shift + vector.bit_count()


def _parities(circuit: stim.Circuit) -> Iterator[int]:
    """The measurements of each detector, then of each observable."""
    count, observables = 0, [0] * circuit.num_observables
    for line in unrolled(circuit):
        if line.name in ("DETECTOR", "OBSERVABLE_INCLUDE"):
            results = (t.value for t in line.targets_copy() if t.is_measurement_record_target)
            parity = gf2.mask_of(count + back for back in results)
            if line.name == "DETECTOR":
                yield parity
            else:
                observables[int(line.gate_args_copy()[0])] ^= parity
        count += line.num_measurements
    yield from observables
