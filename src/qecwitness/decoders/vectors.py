"""Decoders as libraries hold them: `decode(syndrome)` gives flips, or a bit for each column."""

from __future__ import annotations

from typing import Any

import numpy as np
import stim

from ..workers.errors import Refusal
from .forms import Adapter, as_numbers, changed_rows, malformed


class Columns:
    """A model as matrices, with a column for each error of `dem.flattened()`."""

    def __init__(self, dem: stim.DetectorErrorModel) -> None:
        from scipy.sparse import csr_matrix

        errors = [line for line in dem.flattened() if line.type == "error"]
        rows, columns, detectors = list[int](), list[int](), dem.num_detectors
        for column, error in enumerate(errors):
            flipped: set[int] = set()
            for target in error.targets_copy():
                if not target.is_separator():
                    flipped ^= {target.val + detectors * target.is_logical_observable_id()}
            rows += flipped
            columns += [column] * len(flipped)
        shape = detectors + dem.num_observables, len(errors)
        both = csr_matrix((np.ones(len(rows), np.uint8), (rows, columns)), shape)
        self.checks, self.logicals = both[:detectors], both[detectors:]
        self.priors = np.array([error.args_copy()[0] for error in errors])


def has_decode(decoder: Any) -> bool:
    return hasattr(decoder, "decode") or hasattr(decoder, "decode_batch")


def method_of(decoder: Any) -> str:
    """The batch method is quicker, but a subclass or a wrapper may have changed only `decode`."""
    for holder in (decoder, *type(decoder).__mro__):
        for name in ("decode_batch", "decode"):
            if name in getattr(holder, "__dict__", ()):
                return name
    return next((name for name in ("decode", "decode_batch") if hasattr(decoder, name)), "__call__")


class VectorAdapter(Adapter):
    """`returns` is "flips" or "columns", or None while the length of an answer is to tell."""

    def __init__(self, compiled: Any, dem: stim.DetectorErrorModel, returns: str | None) -> None:
        super().__init__(compiled, "", dem.num_detectors, dem.num_observables, "")
        self.calling, self.returns, self._dem = method_of(compiled), returns, dem
        self._width = dem.num_errors
        self._columns: Columns | None = None

    def decode(self, shots: Any) -> tuple[Any, ...]:
        events = np.unpackbits(shots, axis=1, count=self.detectors, bitorder="little")
        given, method = events.copy(), getattr(self.compiled, self.calling)
        if self.calling == "decode_batch":
            bits = as_numbers(method(given))
        else:  # a decoder may return its own buffer
            bits = as_numbers([as_numbers(method(vector)).copy() for vector in given])
        if bits.ndim != 2 or len(bits) != len(shots):
            raise malformed("returned shape", f"{bits.shape} for {len(shots)} syndromes")
        width = self.observables if self.settle(bits.shape[1]) == "flips" else self._width
        if bits.shape[1] != width:
            raise malformed("returned shape", f"({bits.shape[1]},), not ({width},)")
        if not ((bits == 0) | (bits == 1)).all():
            raise malformed("returned values other than", "0 and 1")
        bits, invalid = bits.astype(np.uint8), False
        if self.returns == "columns":
            invalid = (events != (self.columns.checks @ bits.T).T & 1).any(axis=1)
            bits = (self.columns.logicals @ bits.T).T & 1
        return (
            np.packbits(bits, axis=1, bitorder="little"),
            False,
            changed_rows(given, events),
            invalid,
        )

    @property
    def columns(self) -> Columns:
        self._columns = self._columns or Columns(self._dem)
        return self._columns

    def settle(self, length: int) -> str:
        """What an answer of this length is."""
        if self.returns is None:
            if length not in (self._width, self.observables):
                raise Refusal(
                    f"It returned {length} bits, but the target has {self.observables} observables "
                    f"and {self._width} columns. Build the decoder from that same target."
                )
            if self._width == self.observables and not _is_identity(self.columns.logicals):
                raise Refusal(
                    f"Its {length} bits could be observable flips, or one for each column. "
                    "Say which, with --returns flips or --returns columns."
                )
            self.returns = "columns" if length == self._width else "flips"
        return self.returns


def _is_identity(matrix: Any) -> bool:
    return bool(matrix.nnz == matrix.shape[0] and matrix.diagonal().all())
