"""Loads a `.stim` circuit or a `.dem` as something to test a decoder on."""

import hashlib
import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import stim
from numpy.typing import NDArray

from qecwitness.errors import InputError
from qecwitness.files import read_text_file
from qecwitness.model import limits
from qecwitness.model.circuits import compacted
from qecwitness.model.dem import Decomposition, ParsedDem
from qecwitness.model.faults import Atom, FaultModel, Faults, Parities, set_bits
from qecwitness.model.heralds import Differences, Heralds
from qecwitness.model.matrices import MATRIX_SUFFIXES, CheckMatrix, read_check_matrix

TargetLike: TypeAlias = Any
"""A path, a Stim circuit or model, a `CheckMatrix`, a `sinter.Task` or a `Target`."""

_PARSERS = {".stim": stim.Circuit, ".dem": stim.DetectorErrorModel}
SUFFIXES = (*_PARSERS, *MATRIX_SUFFIXES)
_MOST_CHECKED_ERRORS = 20_000  # the check then takes under a tenth of a second
# Stim lists the detectors and observables at fault far down in a long message.
_CULPRIT = re.compile(r"^ +([DL]\d+)\b", re.MULTILINE)


class Target:
    """A noise model, in the forms that decoders, references and reports need.

    Attributes:
        name: what reports call it.
        circuit: the circuit, if it came from one.
        dem: what the decoder gets: a `.dem` as written, a circuit's model as sinter builds it.
        model: its atoms.
        heralds: its heralded channels, if it has any. Without a circuit, they can be given.
        postselected: the detectors that, when lit, discard a shot.
        is_matrix: it came from a check matrix, so its errors are called columns.
    """

    def __init__(
        self,
        name: str,
        dem: stim.DetectorErrorModel,
        circuit: stim.Circuit | None = None,
        postselected: Sequence[int] = (),
        heralds: Sequence[int] = (),
        is_matrix: bool = False,
    ) -> None:
        limits.check_size(dem, name)
        self.name, self.dem, self.circuit, self.is_matrix = name, dem, circuit, is_matrix
        self._parsed = ParsedDem(dem)
        self.model, self.postselected = self._parsed.model, list(postselected)
        self.heralds: Heralds | None = None
        if heralds:
            self.heralds = Heralds.of_detectors(list(heralds), self.model)
        elif circuit is not None:
            self.heralds = Heralds.of_circuit(compacted(circuit)[0], self.model)

    @property
    def decomposition(self) -> Decomposition:
        return self._parsed.decomposition

    def describe(self, atom: Atom) -> dict[str, Any]:
        """As results give it. Of a matrix's equal columns, it names the first."""
        index = self.model.find(atom) if self.is_matrix else None
        column = {} if index is None else {"column": int(self._parsed.error_of_atom[index])}
        return atom.as_json() | column

    @cached_property
    def dem_text(self) -> str:
        return str(self.dem)

    @cached_property
    def differences(self) -> Differences | None:
        """None unless there are erasures."""
        erasures = self.heralds and self.heralds.detectors
        return self.heralds.differences(self.postselected) if self.heralds and erasures else None

    @property
    def unheralded(self) -> FaultModel:
        """The model in which logical errors are sought. An erasure counts once in it."""
        return self.differences.model if self.differences else self.model

    def admit(self, faults: Faults) -> Faults:
        """Makes faults possible, and leaves out those that post-selection discards."""
        faults = self.heralds.exclusive(faults) if self.heralds else faults
        return faults[~self.discards(faults)] if self.postselected else faults

    def discards(self, faults: Faults) -> NDArray[np.bool_]:
        return np.asarray(self._watched(faults).any(axis=1))

    @cached_property
    def _watched(self) -> Parities:
        place = {detector: index for index, detector in enumerate(self.postselected)}
        certain = [place[d] for atom in self.model.certain for d in atom.detectors if d in place]
        return Parities(self.model.detectors[:, self.postselected], certain)

    def __reduce__(self) -> tuple[Any, ...]:
        given = self.heralds.detectors if self.heralds and self.circuit is None else ()
        return Target, (self.name, self.dem, self.circuit, self.postselected, given, self.is_matrix)

    def __repr__(self) -> str:
        """A campaign knows it again by this."""
        digest = hashlib.sha256(f"{self.dem_text}{self.postselected}".encode()).hexdigest()
        return f"<Target {self.name} {digest[:16]}>"


def with_fourth_coordinate(
    dem: stim.DetectorErrorModel, among: Sequence[int] | None = None
) -> list[int]:
    """The detectors that sinter post-selects on, when it is asked to."""
    return sorted(d for d, at in dem.get_detector_coordinates(among).items() if any(at[3:4]))


def is_model(source: object) -> bool:
    """Whether it is an object that `load_target` takes."""
    kinds = stim.Circuit | stim.DetectorErrorModel | CheckMatrix | Target
    return isinstance(source, kinds) or _is_task(source)


def _is_task(source: object) -> bool:
    return isinstance(source, getattr(sys.modules.get("sinter"), "Task", ()))


def load_target(
    source: TargetLike,
    *,
    name: str | None = None,
    postselect: bool = False,
    logicals: Any = None,
    prior: float | None = None,
) -> Target:
    """Refuses one on which nothing could be tested. `logicals` and `prior` go with a matrix."""
    if isinstance(source, Target):
        return source
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    name = name or (os.fspath(source) if path else None)
    if path and path.suffix.lower() in MATRIX_SUFFIXES:
        source = read_check_matrix(path, logicals, prior)
    elif logicals is not None or prior is not None:
        raise InputError(f"{name or 'It'} is no matrix file. Leave out --logicals and --prior.")
    elif path:
        source = read_stim_file(path)
    circuit, discarding = None, set[int]()
    if _is_task(source):
        source, discarding = _unpack_task(source, name := name or "task")
    if isinstance(source, stim.Circuit):
        name = name or "circuit"
        dem, circuit = error_model(source, name), source
    elif isinstance(source, CheckMatrix):
        name, dem = name or "matrix", source.as_model()
    elif isinstance(source, stim.DetectorErrorModel):
        name, dem = name or "model", source
    else:
        raise InputError(
            f"target={source!r:.80} is not a path, a Stim circuit or model, or a CheckMatrix."
        )
    limits.check_size(dem, name)
    discarding.update(with_fourth_coordinate(dem) if postselect else ())
    target = Target(name, dem, circuit, sorted(discarding), (), isinstance(source, CheckMatrix))
    if not target.model.num_observables:
        raise InputError(
            f"{target.name} has no observables, so no answer could be wrong. "
            "Add OBSERVABLE_INCLUDE to the circuit, or L targets to the model."
        )
    if not target.model.num_atoms:
        raise InputError(
            f"{target.name} has no noise that flips a detector or an observable at random. "
            "Add noise channels such as DEPOLARIZE1(0.001), or errors with 0 < p < 1."
        )
    return target


def _unpack_task(task: Any, name: str) -> tuple[stim.Circuit, set[int]]:
    """Its circuit, and the detectors that it post-selects on."""
    circuit = task.circuit or read_stim_file(Path(task.circuit_path))
    if np.any(task.postselected_observables_mask):
        raise InputError(f"{name} post-selects on observables. Make detectors of those instead.")
    if task.detector_error_model is not None:
        own, given = (
            ParsedDem(dem).model for dem in (error_model(circuit, name), task.detector_error_model)
        )
        chances = [m.probabilities[np.argsort(m.symptom_hashes)] for m in (own, given)]
        if set(own.symptom_hashes) != set(given.symptom_hashes) or not np.allclose(
            chances[0], chances[1], 1e-3, 0
        ):
            raise InputError(
                f"{name} gives its decoder another model than its circuit's. Leave that model out, "
                "and build the decoder from it yourself."
            )
    mask = task.postselection_mask
    return circuit, set() if mask is None else set(set_bits(mask))


def read_stim_text(path: Path) -> str:
    text = read_text_file(path)
    if path.suffix.lower() not in _PARSERS:
        raise InputError(
            f"Cannot tell what {path} holds. Name a circuit *.stim, a detector error model *.dem, "
            "a check matrix *.npz, *.mtx or *.alist, and a pipeline or gadget file.py:name."
        )
    return text


def read_stim_file(path: Path) -> stim.Circuit | stim.DetectorErrorModel:
    return parse_stim(read_stim_text(path), path.suffix, str(path))


def parse_stim(text: str, suffix: str, name: str) -> stim.Circuit | stim.DetectorErrorModel:
    """Parses Stim text, and names the line of a syntax error, which Stim itself does not."""
    limits.check_blocks(text, name)
    if "\0" in text:  # Stim would stop reading there without a word
        raise InputError(f"{name} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    parse = _PARSERS[suffix.lower()]
    try:
        return parse(text + "\n")
    except (ValueError, IndexError) as error:
        cause = _first_paragraph(error)
    last_block = 0
    for number, line in enumerate(text.split("\n"), start=1):
        code = line.partition("#")[0]
        opened = code.count("{") - code.count("}")
        last_block = number if opened else last_block
        if opened >= 0:
            try:
                parse(line + "\n" + "}\n" * opened)
            except (ValueError, IndexError):
                raise InputError(
                    f"{name}, line {number}: {cause} Correct this line: {line.strip()[:120]}"
                ) from None
    raise InputError(f"{name}, near line {last_block}: {cause} Give each REPEAT one '{{' and '}}'.")


def error_model(circuit: stim.Circuit, name: str) -> stim.DetectorErrorModel:
    """The model that sinter would give a decoder: decomposed into edges if Stim can do that."""
    limits.check_size(circuit, name)
    circuit = compacted(circuit)[0]
    for options in ({"decompose_errors": True}, {}, {"flatten_loops": True}):
        try:
            dem = circuit.detector_error_model(approximate_disjoint_errors=True, **options)
            if "decompose_errors" not in options or _is_faithful(dem, circuit):
                return dem
        except (ValueError, IndexError) as error:
            cause, culprits = _first_paragraph(error), _CULPRIT.findall(str(error))
    named = f" Stim names {' '.join(culprits[:10])}." * bool(culprits)
    raise InputError(
        f"{name}: {cause}{named} Correct the circuit so that circuit.detector_error_model() "
        "succeeds; its error says more."
    )


def _is_faithful(decomposed: stim.DetectorErrorModel, circuit: stim.Circuit) -> bool:
    """Stim picks an error's parts by their detectors alone, and so can lose an observable.

    That takes a logical operator on one or two qubits, so large models are spared the check.
    """
    if decomposed.num_errors > _MOST_CHECKED_ERRORS:
        return True
    whole = circuit.detector_error_model(approximate_disjoint_errors=True)
    ours, right = (np.sort(ParsedDem(dem).model.symptom_hashes) for dem in (decomposed, whole))
    return np.array_equal(ours, right)


def _first_paragraph(error: Exception) -> str:
    return " ".join(str(error).partition("\n\n")[0].split())[:300].rstrip(".") + "."
