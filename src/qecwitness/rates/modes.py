"""Light failure modes, which sampling along logicals or from high noise would rarely meet.

A *mode* is a list of disjoint sets of atoms, its *slots*. A fault is in the mode if it hits each
slot. Modes are only a way to divide the faults: the decoder still says which of them fail.
"""

import time
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from qecwitness.model.faults import (
    Fault,
    FaultModel,
    Faults,
    as_fault,
    cancel_repeats,
    stack_faults,
)
from qecwitness.model.sparse import gather_rows
from qecwitness.rates.annealing import Fails
from qecwitness.rates.hits import Floats, Hits, Urns, trimmed
from qecwitness.rates.paths import PathSampler

Mode = tuple[NDArray[np.int32], ...]

_MOST_MODES = 96  # each costs about two thousand replays to map out
_PER_ROUND, _ROUNDS = 8, 12  # the likeliest few at a time, since one mode covers many seeds
_COVERS = 1500  # other ways to light a mode's detectors that are tried around it
_NEGLIGIBLE = 1e-3  # of the rate so far: all such modes together stay within its error


class Modes:
    """Samples the union of modes: it picks one by its mass, and adds a hit to each slot."""

    def __init__(self, modes: Sequence[Mode], hits: Hits) -> None:
        self._hits, slots = hits, [slot for mode in modes for slot in mode]
        self._slots_of = stack_faults([range(len(mode)) for mode in modes])
        self._first = np.cumsum([0, *map(len, modes)])[:-1]
        atoms = np.concatenate([np.zeros(0, np.int32), *slots])
        owners = np.repeat(np.arange(len(slots)), [len(slot) for slot in slots])
        self._urns = Urns(owners, atoms, hits.rates[atoms])
        self._member = sp.csr_array(
            (np.ones(len(atoms)), (atoms, owners)), (len(hits.rates), len(slots))
        )
        self.masses: Floats = np.array([mass(mode, hits) for mode in modes])

    def ways(self, hits: Faults) -> Floats:
        """In how many ways each row is in some mode, by one hit for each slot."""
        if not len(self.masses):
            return np.zeros(len(hits))
        shots, columns = np.nonzero(hits >= 0)
        owners, slots = gather_rows(self._member, hits[shots, columns])
        width = self._member.shape[1]
        counts = np.bincount(shots[owners] * width + slots, minlength=len(hits) * width)
        products = np.multiply.reduceat(counts.reshape(-1, width), self._first, axis=1)
        return np.asarray(products.sum(axis=1), np.float64)

    def sample(self, shots: int, rng: np.random.Generator) -> Faults:
        chosen = rng.choice(len(self.masses), shots, p=self.masses / self.masses.sum())
        slots = self._slots_of[chosen]
        added = self._urns.draw(np.maximum(slots, 0) + self._first[chosen, None], rng)
        return np.hstack([self._hits.sample(shots, rng), np.where(slots >= 0, added, -1)])

    def weights(self, hits: Faults) -> Floats:
        """Dividing by the ways keeps a fault that is in several modes from counting twice."""
        return float(self.masses.sum()) / self.ways(hits)


def mass(mode: Mode, hits: Hits) -> float:
    """The mean number of ways in which noise is in the mode, and so about its probability."""
    return float(np.prod([hits.rates[slot].sum() for slot in mode]))


def cores(faults: Faults, fails: Fails, rng: np.random.Generator) -> Faults:
    """Drops hits from each failing row until none can go. All rows share each call."""
    faults = trimmed(rng.permuted(faults, axis=1))
    run = max(1, faults.shape[1] // 2)
    while True:
        before = int((faults >= 0).sum())
        for start in range(0, faults.shape[1], run):
            rows = np.flatnonzero((faults[:, start : start + run] >= 0).any(axis=1))
            fewer = faults[rows]
            fewer[:, start : start + run] = -1
            faults[rows[fails(fewer)], start : start + run] = -1
        faults = trimmed(faults)
        if run == 1 and before == (faults >= 0).sum():
            return faults
        run = max(1, min(run, faults.shape[1]) // 2)


def find_modes(
    model: FaultModel,
    hits: Hits,
    fails: Fails,
    seeds: Sequence[Fault],
    rate: float,
    paths: PathSampler | None,
    until: float,
    rng: np.random.Generator,
) -> list[Mode]:
    """Maps out the modes of failing `seeds` and their neighbours, where they matter to `rate`.

    Those go first that would add most variance: they are likely, and `paths` seldom draws them.
    """
    modes: list[Mode] = []
    kept: list[Mode] = []
    waiting, mattered, best = {seed for seed in seeds if seed}, True, 0.0
    for _ in range(_ROUNDS):
        rows = stack_faults(sorted(waiting))
        rows = rows[Modes(modes, hits).ways(rows) == 0]
        scores = hits.probabilities(rows) * (paths.weights(rows) if paths else 1)
        if not len(rows) or not (mattered or scores.max() > best):
            break
        rows, best = rows[np.argsort(-scores, kind="stable")], max(best, scores.max())
        waiting, fresh, mattered = set(map(as_fault, rows)), 0, False
        for row in rows:
            if fresh == _PER_ROUND or len(kept) == _MOST_MODES or time.time() > until:
                break
            if Modes(modes[len(modes) - fresh :], hits).ways(row[None])[0]:
                continue
            modes.append(mode := _mode_of(as_fault(row), model, fails))
            fresh += 1
            if mass(mode, hits) > _NEGLIGIBLE * (rate + sum(mass(m, hits) for m in kept)):
                kept.append(mode)
                mattered = True
            others = _other_covers(mode, model, hits, rng)
            others = others[Modes(modes, hits).ways(others) == 0]
            waiting.update(filter(None, map(as_fault, cores(others[fails(others)], fails, rng))))
        if not fresh:
            break
    return kept


def _mode_of(core: Fault, model: FaultModel, fails: Fails) -> Mode:
    """Each slot has the neighbours of one atom that can stand in for it."""
    slots, taken = [], np.array(core, np.int32)
    for place, atom in enumerate(core):
        detectors = gather_rows(model.detectors, np.array([atom]))[1]
        others = np.setdiff1d(gather_rows(model.touching, detectors)[1], taken)
        swapped = np.tile(np.array(core, np.int32), (len(others), 1))
        swapped[:, place] = others
        slots.append(np.append(others[fails(swapped)], atom).astype(np.int32))
        taken = np.append(taken, slots[-1])
    return tuple(slots)


def _other_covers(mode: Mode, model: FaultModel, hits: Hits, rng: np.random.Generator) -> Faults:
    """Other faults that light the detectors which nearly all of some slot's atoms light."""
    shares = (hits.rates[slot] @ model.detectors[slot] / hits.rates[slot].sum() for slot in mode)
    needed = np.unique(np.concatenate([np.flatnonzero(share > 0.9) for share in shares]))
    if not len(needed):
        return np.zeros((0, 1), np.int32)
    owners, atoms = gather_rows(model.touching, needed)
    lights = model.detectors[atoms][:, needed].toarray().astype(bool)
    # Each detector that an atom lights in passing saves another atom, and so its improbability.
    saved = float(np.clip(1 / hits.rates[atoms].sum() * len(needed), 4, 300))
    urns = Urns(owners, np.arange(len(atoms)), hits.rates[atoms] * saved ** lights.sum(axis=1))
    plain = Urns(owners, np.arange(len(atoms)), hits.rates[atoms] * 3.0 ** lights.sum(axis=1))
    lit, covers = (
        np.zeros((_COVERS, len(needed)), bool),
        np.full((_COVERS, len(mode) + 2), -1, np.int32),
    )
    for column in range(covers.shape[1]):
        rows = np.flatnonzero(~lit.all(axis=1))
        dark = (rng.random(lit[rows].shape) * ~lit[rows]).argmax(axis=1)
        drawn = np.where(rng.random(len(rows)) < 0.6, urns.draw(dark, rng), plain.draw(dark, rng))
        covers[rows, column] = atoms[drawn]
        lit[rows] ^= lights[drawn]
    return np.unique(cancel_repeats(covers[lit.all(axis=1)]), axis=0)
