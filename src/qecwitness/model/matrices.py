"""Check matrices as targets, from NumPy, SciPy and the usual files."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import stim

from qecwitness.errors import InputError
from qecwitness.files import MAX_FILE_BYTES, read_text_file
from qecwitness.model import gf2, limits
from qecwitness.model.codes import as_check_matrix

MATRIX_SUFFIXES = (".npz", ".npy", ".mtx", ".alist")
DEFAULT_PRIOR = 0.01


class CheckMatrix:
    """A code whose columns fail independently. Matrices are NumPy or SciPy, of 0s and 1s.

    Args:
        checks: a row for each check, and a column for each error.
        logicals: a row for each logical operator. With none the code is classical, and the error
            itself has to come back.
        priors: the probability of each column, or one for all.
    """

    def __init__(self, checks: Any, logicals: Any = None, priors: Any = DEFAULT_PRIOR) -> None:
        self.checks = as_check_matrix("checks", checks)
        columns = self.checks.shape[1]
        if not self.checks.nnz:
            raise InputError("checks holds no 1, so nothing could be decoded.")
        if logicals is None:
            self.logicals = sp.eye_array(columns, dtype=np.uint8, format="csr")
        else:
            rows = (
                logicals if sp.issparse(logicals) else np.array(logicals, object, ndmin=2).tolist()
            )
            self.logicals = as_check_matrix("logicals", rows)
        if self.logicals.shape[1] != columns:
            raise InputError(
                f"checks has {columns:,} columns and logicals has {self.logicals.shape[1]:,}. "
                "Give both a column for each error."
            )
        try:
            self.priors = np.broadcast_to(np.asarray(priors, float), columns)
        except (TypeError, ValueError):
            raise InputError(f"priors has to be one number, or {columns:,} of them.") from None
        if not ((self.priors > 0) & (self.priors < 1)).all():
            raise InputError("Each of the priors has to lie strictly between 0 and 1.")

    def as_model(self) -> stim.DetectorErrorModel:
        """Error j is column j, detector i is row i, and observable k is logical operator k."""
        rows, flips = (gf2.row_lists(sp.csr_array(m.T)) for m in (self.checks, self.logicals))
        lines = [
            " ".join([f"error({p!r})", *(f"D{i}" for i in lit), *(f"L{k}" for k in flipped)])
            for p, lit, flipped in zip(self.priors.tolist(), rows, flips, strict=True)
        ]
        lines += [f"detector D{self.checks.shape[0] - 1}"]
        lines += [f"logical_observable L{self.logicals.shape[0] - 1}"]
        return stim.DetectorErrorModel("\n".join(lines))

    def __repr__(self) -> str:
        return f"<CheckMatrix of {self.checks.shape[0]} rows and {self.checks.shape[1]} columns>"


def read_check_matrix(path: Path, logicals: Any = None, prior: float | None = None) -> CheckMatrix:
    """An `.npz` may hold all three, by the names that `CheckMatrix` gives them."""
    held = _read(path)
    if logicals is not None:
        given = _read(Path(logicals))
        held["logicals"] = given.get("logicals", given.get("checks"))
    try:
        return CheckMatrix(**held | ({} if prior is None else {"priors": prior}))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    try:
        if suffix == ".alist":
            return _bounded(path, checks=_from_alist(read_text_file(path)))
        if suffix == ".mtx":
            from scipy.io import mmread

            return _bounded(path, checks=mmread(io.StringIO(read_text_file(path))))
        if suffix == ".npy":
            return _bounded(path, checks=np.load(path, mmap_mode="r"))
        if suffix == ".npz":
            return _bounded(path, **_from_npz(path))
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from None
    except InputError:
        raise
    except (ValueError, IndexError, KeyError, EOFError, OverflowError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is no valid {suffix} matrix: {str(error)[:200]}.") from None
    raise InputError(f"Cannot tell what {path} holds. Name it *{', *'.join(MATRIX_SUFFIXES)}.")


def _bounded(path: Path, **held: Any) -> dict[str, Any]:
    for matrix in held.values():
        limits.refuse_past(
            limits.MAX_DETECTORS, max(matrix.shape, default=0), "rows or columns", str(path)
        )
    return held


def _from_npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    limits.refuse_past(MAX_FILE_BYTES, size, "bytes once unpacked", str(path))
    with np.load(path) as arrays:
        names = set(arrays.files)
        if {"format", "shape", "data"} <= names:
            return {"checks": sp.load_npz(path)}
        if len(names) == 1:
            return {"checks": arrays[names.pop()]}
        if "checks" not in names:
            raise ValueError(f"it holds {', '.join(sorted(names))}, and none is named checks")
        return {name: arrays[name] for name in names & {"checks", "logicals", "priors"}}


def _from_alist(text: str) -> sp.csr_array:
    """Sizes, the largest degrees, all degrees, and each column's rows, perhaps padded with 0."""
    numbers = list(map(int, text.split()))
    columns, rows = numbers[:2]
    degrees = numbers[4 : 4 + columns]
    entries = [entry - 1 for entry in numbers[4 + columns + rows :] if entry]
    count = sum(degrees)
    if len(degrees) < columns or len(entries) not in (count, 2 * count):
        raise ValueError("its entries do not match its degrees")
    places = np.array(entries[:count], int), np.repeat(np.arange(columns), degrees)
    return sp.csr_array((np.ones(count, np.uint8), places), (rows, columns))
