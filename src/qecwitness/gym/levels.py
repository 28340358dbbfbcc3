"""Levels: a noisy circuit or an error model, with what it takes to ask and judge its episodes."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import stim

from qecwitness.errors import InputError, did_you_mean
from qecwitness.gym import keys, surface
from qecwitness.gym.bits import pack
from qecwitness.gym.effects import Effects
from qecwitness.gym.flips import ObservableFlips
from qecwitness.gym.geometry import Geometry, describe
from qecwitness.gym.matching import matching_decoder
from qecwitness.gym.peeling import peeled_flips
from qecwitness.gym.prompts import Prompter, about_lattice, about_model
from qecwitness.gym.readout import Readout, find_readout
from qecwitness.gym.rewards import Scorer
from qecwitness.gym.surface import SurfaceSpec
from qecwitness.model.circuits import compacted
from qecwitness.model.faults import Packed
from qecwitness.model.limits import check_size, refuse_past
from qecwitness.model.noise import MAX_P, si1000
from qecwitness.model.target import load_target
from qecwitness.reference import optimal

# Finding the readout is an elimination, whose time grows with the product of these two.
MAX_DETECTORS = 20_000
MAX_MEASUREMENTS = 50_000

LevelLike: TypeAlias = "str | os.PathLike[str] | stim.Circuit | stim.DetectorErrorModel | Level"


NAMED_LEVELS = {
    "L1_warmup": SurfaceSpec(3, 1, 1e-4),
    "L2_target": SurfaceSpec(3, 3, 1e-3),
    "L3_stretch": SurfaceSpec(5, 5, 1e-3),
}
_SPEC_EXAMPLE = "d=5,rounds=3,p=0.002,basis=X"


class Level:
    """Build one with `load_level`. Events and flips are packed as Stim and sinter pack them.

    Attributes:
        name: what reports call it. Different circuits may share one, but never a `key`.
        circuit: the Stim circuit, or the detector error model if it was made from one.
        target: the circuit's error model, as decoders get it and as atoms.
        has_matching: whether PyMatching takes the model.
        readout: None if there is no lattice, and answers therefore name observables.
        logical_basis: the letter of the basis that the data are read out in; several if mixed.
    """

    def __init__(self, name: str, circuit: keys.Source, spec: SurfaceSpec | None = None) -> None:
        check_size(circuit, name)
        refuse_past(MAX_DETECTORS, circuit.num_detectors, "detectors", name)
        if isinstance(circuit, stim.Circuit):
            refuse_past(MAX_MEASUREMENTS, circuit.num_measurements, "measurements", name)
        self.name, self.circuit, self.spec = name, circuit, spec
        self.target = load_target(circuit, name=name)
        self.num_detectors: int = circuit.num_detectors
        self.num_observables: int = circuit.num_observables
        if not self.num_detectors:
            raise InputError(f"{name} has no detectors, so there is nothing to decode. Add some.")
        # From the model alone, so that loading runs no decoder. A certain edge has no weight.
        split = self.target.decomposition
        self.has_matching = split.matchable and not any(p.detectors for p in split.parts.certain)

        self.readout: Readout | None = None
        self.effects: Effects | ObservableFlips = ObservableFlips(self.num_observables)
        # A frame is judged against PyMatching's, and must be able to flip each observable alone.
        readout = find_readout(circuit) if self.has_matching and self.target.circuit else None
        if readout and (effects := Effects(readout)).every_class_has_a_frame:
            self.readout, self.effects = readout, effects
        bases = self.readout.bases if self.readout else ""
        self.num_qubits, self.logical_basis = len(bases), "".join(sorted(set(bases)))
        self.scorer = Scorer(self.effects, self.has_matching)

    def __repr__(self) -> str:
        return f"<Level {self.name}>"

    def __reduce__(self) -> tuple[type["Level"], tuple[object, ...]]:
        return Level, (self.name, self.circuit, self.spec)

    @property
    def suffix(self) -> Literal[".stim", ".dem"]:
        """Of a file that would hold `circuit`."""
        return ".stim" if self.target.circuit else ".dem"

    @cached_property
    def digest(self) -> str:
        return keys.circuit_digest(self.circuit)

    @cached_property
    def key(self) -> str:
        """What observations call this level, and what `load_level` takes for this very circuit."""
        if self.spec and keys.circuit_digest(_surface_circuit(self.spec)) == self.digest:
            return _surface_name(self.spec)
        return keys.circuit_key(self.name, self.circuit, self.spec)

    @cached_property
    def simulated(self) -> keys.Source:
        """`circuit`, with its qubits renumbered if that makes it cheaper."""
        return compacted(self.circuit)[0] if self.target.circuit else self.circuit

    @cached_property
    def geometry(self) -> Geometry | None:
        return describe(self.circuit, self.readout, self.spec) if self.readout else None

    @cached_property
    def prompts(self) -> Prompter:
        """Call it as `level.prompts(events, style)`."""
        tag = self.name[:2] if self.name in NAMED_LEVELS else "L"
        wording = about_lattice(self.geometry) if self.geometry else about_model(self.target.model)
        return Prompter(tag, wording, self.effects.net_syndromes)

    @property
    def has_optimum(self) -> bool:
        return optimal.fits(self.target.model)

    @cached_property
    def optimum(self) -> optimal.Optimum:
        return optimal.Optimum(self.target.model)

    @cached_property
    def matched_flips(self) -> Callable[[Packed], Packed]:
        """PyMatching's prediction, or else a rough guess. Call it with packed events."""
        if self.has_matching:
            return matching_decoder(self.target, correlated=False)
        return partial(peeled_flips, self.target.model)

    def answers(self, events: Packed, flips: Packed) -> list[str]:
        """For each shot, the text of the reference frame with its net syndrome and these flips."""
        return list(map(self.effects.text, self.effects.of_shots(events, flips)))

    def read_answers(self, events: Packed, texts: Sequence[str]) -> tuple[Packed, list[bool]]:
        """The flips that each text predicts, and whether it could be parsed at all."""
        readings = list(map(self.scorer.read, texts))
        flips = self.effects.flips(events, [reading.effect for reading in readings])
        return flips, [reading.compliance > 0 for reading in readings]

    def pack(self, syndromes: Sequence[Sequence[int]]) -> Packed:
        """Checks rows of syndrome bits, as observations hold them, and packs them."""
        try:
            # Iterating keeps bytes() from reading an array's memory, or a number as a length.
            rows = [bytes(row if isinstance(row, list) else map(int, row)) for row in syndromes]
        except (TypeError, ValueError):
            rows = [b"\2"]
        data = b"".join(rows)
        if data.translate(None, b"\0\1"):
            raise InputError("A syndrome is a list of bits. Give only 0 and 1.")
        if wrong := set(map(len, rows)) - {self.num_detectors}:
            raise InputError(
                f"The syndrome has {wrong.pop()} bits, and {self.name} has {self.num_detectors} "
                "detectors. Give one bit per detector."
            )
        return pack(np.frombuffer(data, np.uint8).reshape(len(rows), self.num_detectors))


def load_level(source: LevelLike) -> Level:
    """Takes a name, text like `d=5,rounds=3,p=0.002,basis=X`, a Stim file or object, or a key."""
    if isinstance(source, Level):
        return source
    if (key := level_key(source)) in keys.CIRCUITS:
        name, circuit, spec = keys.CIRCUITS[key]
        return Level(name, circuit.copy(), spec)
    return surface_level(parse_spec(key))


def level_key(source: LevelLike) -> str:
    """Text that will always stand for the level that `source` is now. Caches go by it."""
    if isinstance(source, Level):
        return source.key
    if isinstance(source, stim.Circuit | stim.DetectorErrorModel):
        return keys.circuit_key(keys.UNNAMED, source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"level={source!r} is not a name, a path, or a Stim circuit or model.")
    name = os.fspath(source)
    return keys.file_key(Path(name)) if keys.is_file_name(name) else name


@lru_cache(8)
def surface_level(spec: SurfaceSpec) -> Level:
    return Level(_surface_name(spec), _surface_circuit(spec), spec)


def _surface_name(spec: SurfaceSpec) -> str:
    return next((name for name, named in NAMED_LEVELS.items() if named == spec), str(spec))


@lru_cache(8)
def _surface_circuit(spec: SurfaceSpec) -> stim.Circuit:
    refuse_past(MAX_DETECTORS, spec.size, "detectors", _surface_name(spec))
    return si1000(surface.memory_circuit(spec.distance, spec.rounds, spec.basis), spec.p)


def parse_spec(name: str) -> SurfaceSpec:
    """Only `d` is required: there are d rounds at p=0.001 in the Z basis unless stated."""
    if name in NAMED_LEVELS:
        return NAMED_LEVELS[name]
    shown = repr(name[:80])
    if "=" not in name or len(name) > 200:
        starts = [known for known in NAMED_LEVELS if known.lower().startswith(name.lower())]
        raise InputError(
            f"There is no level {shown}."
            f"{did_you_mean(starts[0] if len(starts) == 1 else name[:80], NAMED_LEVELS)} "
            f"Use {', '.join(NAMED_LEVELS)}, a surface code such as {_SPEC_EXAMPLE}, or a "
            "*.stim or *.dem file (for a server, one that it was started with)."
        )
    items = [item.partition("=") for item in re.sub(r"\s", "", name).split(",")]
    fields = {{"distance": "d", "r": "rounds"}.get(key, key): value for key, _, value in items}
    try:
        distance = int(fields["d"])
        rounds, p = int(fields.get("rounds", distance)), float(fields.get("p", 1e-3))
        spec = SurfaceSpec(distance, rounds, p, fields.get("basis", "Z").upper())
    except (KeyError, ValueError):
        spec = None
    if not spec or len(fields) < len(items) or fields.keys() - {"d", "rounds", "p", "basis"}:
        raise InputError(f"Cannot read level {shown}. Write it like {_SPEC_EXAMPLE}.")
    if (
        spec.distance < 2
        or spec.rounds < 1
        or not 0 < spec.p < MAX_P
        or spec.basis not in ("X", "Z")
    ):
        raise InputError(
            f"Level {shown} is out of range. Choose d >= 2, rounds >= 1, 0 < p < {MAX_P}, "
            "and basis X or Z."
        )
    return spec
