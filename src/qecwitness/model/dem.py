"""Reads a Stim detector error model into fault models, without a Python loop over its errors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import stim
from numpy.typing import NDArray

from qecwitness.model.faults import Atom, FaultModel
from qecwitness.model.sparse import gather_rows, parity_matrix, row_hashes, row_indices

# In Stim's own printout, every line that is not an error starts with one of these characters.
_OTHER_LINE = re.compile(r"\n *([drsl}].*)")
_ERROR, _SEPARATOR, _OBSERVABLE = -1, -2, -3

_Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The `^` parts of a model's errors.

    Attributes:
        parts: the parts as independent errors, with equal ones merged.
        of_atom: 0/1 matrix of shape (atoms, parts): one way to write each atom as parts.
    """

    parts: FaultModel
    of_atom: sp.csr_array

    @classmethod
    def of_whole(cls, model: FaultModel) -> "Decomposition":
        """Each atom as its own only part."""
        return cls(model, sp.eye_array(model.num_atoms, dtype=np.uint8, format="csr"))

    @property
    def matchable(self) -> bool:
        """Whether every part is an edge of a matching graph."""
        certain = [len(part.detectors) for part in self.parts.certain]
        return bool(max([self.parts.degrees.max(initial=0), *certain]) <= 2)


class ParsedDem:
    """A detector error model as arrays. Repeated targets cancel and equal symptoms merge."""

    def __init__(self, dem: stim.DetectorErrorModel) -> None:
        self._detectors, self._observables = dem.num_detectors, dem.num_observables
        pieces = _OTHER_LINE.split("\n" + str(dem.without_tags()))
        self._written, self._parts, self._parts_of_line = self._tokenize("".join(pieces[::2]))
        self._lines, self._shifts, _ = _unroll(_statements(pieces))
        possible = self._written[self._lines] > 0
        self._lines, self._shifts = self._lines[possible], self._shifts[possible]

        whole = self._parts_of_line @ self._parts
        whole.data &= 1
        whole.eliminate_zeros()
        self.model, self.error_of_atom, _ = self._merge(
            self._shifted(whole, self._lines, self._shifts), self._written[self._lines]
        )

    @cached_property
    def decomposition(self) -> Decomposition:
        errors, written_parts = gather_rows(self._parts_of_line, self._lines)
        parts, _, part_of = self._merge(
            self._shifted(self._parts, written_parts, self._shifts[errors]),
            self._written[self._lines[errors]],
        )
        kept = part_of >= 0
        of_error = parity_matrix(errors[kept], part_of[kept], (len(self._lines), parts.num_atoms))
        return Decomposition(parts, of_error[self.error_of_atom])

    def _tokenize(self, text: str) -> tuple[NDArray[np.float64], sp.csr_array, sp.csr_array]:
        """For error lines as written: probabilities, targets of each part, parts of each line."""
        numbers = (
            text.encode()
            .replace(b"error(", b"%d " % _ERROR)
            .replace(b"^", b"%d" % _SEPARATOR)
            .replace(b"L", b"%d " % _OBSERVABLE)
            .translate(None, b"D)")
        )
        tokens = np.fromstring(numbers.strip(), sep=" ")
        errors = np.flatnonzero(tokens == _ERROR)
        probabilities = tokens[errors + 1]
        tokens[np.flatnonzero(tokens == _OBSERVABLE) + 1] += self._detectors
        is_target = tokens >= 0
        is_target[errors + 1] = False
        part = np.cumsum((tokens == _ERROR) | (tokens == _SEPARATOR), dtype=np.int32) - 1
        count = int(part[-1]) + 1 if len(part) else 0
        width = self._detectors + self._observables
        # SciPy keeps 64-bit indices once it is given any, and they would double every model.
        starts = np.append(part[errors], [count]).astype(np.int32)
        parts_of_line = sp.csr_array(
            (np.ones(count, np.uint8), np.arange(count, dtype=np.int32), starts),
            shape=(len(errors), count),
        )
        targets = parity_matrix(part[is_target], tokens[is_target].astype(np.int32), (count, width))
        return probabilities, targets, parts_of_line

    def _shifted(self, written: sp.csr_array, rows: NDArray[np.integer], by: _Ints) -> sp.csr_array:
        """The given rows of a (rows, detectors + observables) matrix, with detectors moved."""
        matrix = written[rows]
        shifts = np.repeat(by.astype(np.int32), np.diff(matrix.indptr))
        matrix.indices += shifts * (matrix.indices < self._detectors)
        return matrix

    def _merge(
        self, symptoms: sp.csr_array, probabilities: NDArray[np.float64]
    ) -> tuple[FaultModel, _Ints, _Ints]:
        """Merges equal rows. Also gives each atom's first row, and each row's atom or -1."""
        hashes = row_hashes(symptoms)
        order = np.argsort(hashes)
        ordered = hashes[order]
        is_new = np.ones(len(order), bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        starts = np.flatnonzero(is_new)
        group = np.empty(len(order), np.int64)
        group[order] = np.cumsum(is_new) - 1
        first = np.minimum.reduceat(order, starts)
        merged = _odd_probability(probabilities[order], starts)

        visible = np.diff(symptoms.indptr)[first] > 0
        kept = np.flatnonzero(visible & (merged > 0) & (merged < 1))
        kept = kept[np.argsort(first[kept])]
        atom_of_group = np.full(len(first), -1)
        atom_of_group[kept] = np.arange(len(kept))
        atoms = symptoms[first[kept]]
        atoms.sort_indices()
        certain = np.sort(first[visible & (merged == 1)])
        model = FaultModel(
            atoms[:, : self._detectors],
            atoms[:, self._detectors :],
            merged[kept],
            tuple(self._atom(sorted(row_indices(symptoms, row).tolist())) for row in certain),
        )
        return model, first[kept], atom_of_group[group]

    def _atom(self, targets: list[int]) -> Atom:
        return Atom(
            tuple(t for t in targets if t < self._detectors),
            tuple(t - self._detectors for t in targets if t >= self._detectors),
        )


def _odd_probability(p: NDArray[np.float64], starts: NDArray[np.intp]) -> NDArray[np.float64]:
    """For each run of independent events, the chance that an odd number happen."""
    with np.errstate(divide="ignore"):  # p = 0.5 gives log(0), and the right result
        log_bias = np.add.reduceat(np.log1p(-2 * np.minimum(p, 1 - p)), starts)
    odd = -np.expm1(log_bias) / 2
    return np.where(np.logical_xor.reduceat(p > 0.5, starts), 1 - odd, odd)


def _statements(pieces: list[str]) -> Iterator[range | str]:
    """Runs of error lines, by their numbers, between the lines that shift or repeat them."""
    line = 0
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            if piece:
                yield range(line, line := line + piece.count("("))
        elif piece[0] in "rs}":
            yield piece


def _unroll(statements: Iterator[range | str]) -> tuple[_Ints, _Ints, int]:
    """Reads one block: the line and detector shift of each error run, and the block's shift."""
    lines, shifts, shift = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], 0
    for statement in statements:
        if isinstance(statement, range):
            lines.append(np.arange(statement.start, statement.stop))
            shifts.append(np.full(len(statement), shift))
        elif statement.startswith("shift"):
            shift += int(statement.split()[-1])
        elif statement.startswith("repeat"):
            count = int(statement.split()[1])
            body_lines, body_shifts, stride = _unroll(statements)
            lines.append(np.tile(body_lines, count))
            shifts.append((shift + stride * np.arange(count)[:, None] + body_shifts).ravel())
            shift += stride * count
        else:
            break
    return np.concatenate(lines), np.concatenate(shifts), shift
