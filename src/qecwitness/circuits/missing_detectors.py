"""Finds deterministic parities that no detector covers, and writes each as a local detector."""

import math

import numpy as np
import scipy.sparse as sp
import stim
from numpy.typing import NDArray

from qecwitness.circuits.records import Records
from qecwitness.model import gf2
from qecwitness.model.circuits import rewritten
from qecwitness.model.dem import ParsedDem
from qecwitness.model.sparse import row_indices
from qecwitness.model.target import error_model
from qecwitness.reference.distance import find_distance

# Stim's search for missing detectors is cubic or so: this many measurements take about 0.3 s.
_MOST_MEASUREMENTS = 2000
_SHORTENED_REPEAT = 2
# Each attempt finds a local form with a fair chance. Their cost goes as atoms times detectors.
_MOST_ATTEMPTS, _MOST_WORK = 24, 30_000_000
_LOCAL_FACTOR = 2  # how much larger than any declared detector a local one may be
_MOST_SINGLY = 8  # tried one by one when they fail together, since each needs a new model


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
    local = sorted(_LocalForms(circuit + missing, circuit.num_detectors).find(thorough))
    suggested = keeping_the_graph(circuit, local)
    if withheld := len(missing) - len(suggested):
        notes.append(
            f"{withheld:,} more detectors could be declared, but no local form was found for them "
            "that is proved to keep the distance of the matching graph."
        )
    return suggested, notes


def keeping_the_graph(circuit: stim.Circuit, parities: list[list[int]]) -> list[list[int]]:
    """Those that are proved, together, to leave the matching graph's distance no lower."""
    before = _graph_distance(circuit) if parities else None
    if before is None:  # there is no graph to harm, and no detector lowers the true distance
        return parities

    def keeps(some: list[list[int]]) -> bool:
        end = circuit.num_measurements
        lines = ("DETECTOR " + " ".join(f"rec[{m - end}]" for m in parity) for parity in some)
        after = _graph_distance(circuit + stim.Circuit("\n".join(lines)))
        return after is not None and after >= before

    if keeps(parities):
        return parities
    kept: list[list[int]] = []
    for parity in parities[:_MOST_SINGLY] if len(parities) > 1 else ():
        if keeps([*kept, parity]):
            kept.append(parity)
    return kept


def _is_sound(circuit: stim.Circuit) -> bool:
    """Cutting a loop can leave detectors that look too far back, or at a random result."""
    try:
        circuit.without_noise().detector_error_model()
    except (ValueError, IndexError):
        return False
    return True


def _graph_distance(circuit: stim.Circuit) -> float | None:
    """Exact, as it is for any graph. None if the errors do not split into edges."""
    parts = ParsedDem(error_model(circuit, "The circuit")).decomposition
    return find_distance(parts.parts, steps=math.inf).lower_bound if parts.matchable else None


class _LocalForms:
    """Multiplies new detectors by the others, and by observables, to make them local.

    A vector has a flag for each atom that flips a parity, then for each of its measurements.
    """

    def __init__(self, circuit: stim.Circuit, first_new: int) -> None:
        dem = circuit.detector_error_model(approximate_disjoint_errors=True, flatten_loops=True)
        model = ParsedDem(dem).model
        self._atoms, self._known = model.num_atoms, first_new
        symptoms = sp.hstack([model.detectors, model.observables]).T
        records = Records.of(circuit)
        measurements = sp.vstack([records.detectors, records.observables])
        self._rows = sp.hstack([symptoms, measurements], format="csr")
        self._new = range(first_new, circuit.num_detectors)
        known = model.detectors[:, :first_new]
        self._degrees = np.diff(known.indptr)
        self._times = known @ np.arange(first_new) / np.maximum(self._degrees, 1)
        # Measurements only break ties.
        self._weights = np.append(np.ones(self._atoms), np.full(circuit.num_measurements, 1e-6))

    def find(self, thorough: bool) -> list[list[int]]:
        """The measurements of each new detector for which a local form is found."""
        rng, moves = np.random.default_rng(0), self._rows[: self._known]
        found = list(self._rows[self._new].toarray())
        observables = list(self._rows[self._new.stop :].toarray())
        attempts = _MOST_WORK / (1 + self._atoms * self._known * len(found))
        for attempt in range(min(_MOST_ATTEMPTS, max(round(attempts), thorough))):
            # An atom that lost a detector flips fewer of the others, so it makes a bad pivot.
            order = np.argsort(self._degrees + rng.random(self._atoms) * (1 + attempt % 3))
            order = np.append(np.arange(self._atoms, len(self._weights)), order)
            echelon = gf2.Echelon(first_pivot=len(order) - self._atoms)
            for row in gf2.row_masks(moves[:, order]):
                echelon.add(row)
            for index in range(len(found)):
                others = [*observables, *found[:index], *found[index + 1 :]]
                for factor in [0, *(others[k] for k in rng.permutation(len(others))[:3])]:
                    product = found[index] ^ factor
                    # Elimination undoes long products, where one factor at a time gets stuck.
                    cleared = echelon.without_pivots(gf2.mask_of_flags(product[order]))
                    starts = product, gf2.flags_of(cleared, len(order))[np.argsort(order)]
                    ends = (self._descend(start, moves) for start in starts)
                    found[index] = min(found[index], *ends, key=self._extent)
        sizes = [np.count_nonzero(vector) for vector in found]
        declared = np.diff(moves.indptr)
        # With no detector to go by, the new ones are held to their own kind.
        most = _LOCAL_FACTOR * (declared.max() if self._known else np.median(sizes))
        local = (vector for vector, size in zip(found, sizes, strict=True) if size <= most)
        return [np.flatnonzero(vector[self._atoms :]).tolist() for vector in local]

    def _descend(self, vector: NDArray[np.uint8], moves: sp.csr_array) -> NDArray[np.uint8]:
        vector = vector.copy()
        while self._known:
            changes = moves @ np.where(vector, -self._weights, self._weights)
            if changes[best := changes.argmin()] > -1e-7:
                break
            vector[row_indices(moves, best)] ^= 1
        return vector

    def _extent(self, vector: NDArray[np.uint8]) -> float:
        """In a small code a logical operator has few atoms too, but they span every round."""
        times = self._times[(vector[: self._atoms] > 0) & (self._degrees > 0)]
        return float(self._weights @ vector * (1 + (times.var() if len(times) else 0)))
