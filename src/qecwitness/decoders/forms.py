"""Gives each form of compiled decoder one batch interface, and checks what it returns."""

from __future__ import annotations

import pathlib
import tempfile
from typing import Any

import numpy as np
import stim

from ..workers.errors import BadAnswer, Refusal


def adapt(compiled: Any, text: str, detectors: int, observables: int, scratch: str) -> Adapter:
    form: type[Adapter]
    if hasattr(compiled, "decode_shots_bit_packed"):
        form = Adapter
    elif hasattr(compiled, "decode_via_files"):
        form = FileAdapter
    elif hasattr(compiled, "correct"):
        form = CorrectionAdapter
    elif callable(compiled):
        form = FunctionAdapter
    else:
        raise Refusal(
            f"Given the model, it returned {type(compiled).__name__}, "
            "not a function of one detector vector or an object with a decode method."
        )
    return form(compiled, text, detectors, observables, scratch)


class Adapter:
    """A `sinter.CompiledDecoder`, and the base of the other forms."""

    calling = "packed"

    def __init__(self, compiled: Any, text: str, detectors: int, observables: int, scratch: str):
        self.compiled, self.text, self.scratch = compiled, text, scratch
        self.detectors, self.observables = detectors, observables

    def decode(self, shots: Any) -> tuple[Any, ...]:
        """Packed predictions, and for each shot whether it was discarded or overwritten, and
        perhaps whether its correction leaves the syndrome unexplained."""
        given = shots.copy()
        output = self.compiled.decode_shots_bit_packed(bit_packed_detection_event_data=given)
        return (*self.check_packed(output, len(shots)), changed_rows(given, shots))

    def check_packed(self, output: Any, shots: int) -> tuple[Any, Any]:
        width = (self.observables + 7) // 8
        if output is None:
            raise BadAnswer("unhandled", "returned None")
        if not isinstance(output, np.ndarray):
            raise malformed("returned a", f"{type(output).__name__}, not a NumPy array")
        if output.dtype != np.uint8:
            raise malformed("returned dtype", f"{output.dtype}, not uint8")
        if output.shape not in ((shots, width), (shots, width + 1)):
            raise malformed("returned shape", f"{output.shape}, not {(shots, width)}")
        discarded = output[:, width:].any(axis=1)
        used = self.observables % 8
        if used and ((output[:, width - 1] >> used != 0) & ~discarded).any():
            hint = "observables; pack them with bitorder='little'"
            raise malformed("set padding bits past its", f"{self.observables} {hint}")
        return output[:, :width], discarded


class FileAdapter(Adapter):
    """A `sinter.Decoder` that only has `decode_via_files`."""

    calling = "files"

    def decode(self, shots: Any) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            folder = pathlib.Path(name)
            model, events, answers = (folder / n for n in ("model.dem", "in.b8", "out.b8"))
            model.write_text(self.text + "\n", encoding="utf-8")
            shots.tofile(events)
            (folder / "tmp").mkdir()
            self.compiled.decode_via_files(
                num_shots=len(shots),
                num_dets=self.detectors,
                num_obs=self.observables,
                dem_path=model,
                dets_b8_in_path=events,
                obs_predictions_b8_out_path=answers,
                tmp_dir=folder / "tmp",
            )
            if not answers.exists():
                raise BadAnswer("unhandled", "wrote no predictions file")
            output = np.fromfile(answers, np.uint8)
        # sinter reads no discard flag from a file, so a byte more for each shot is no such flag.
        if len(output) != (size := len(shots) * ((self.observables + 7) // 8)):
            raise malformed("wrote", f"{len(output)} bytes for {len(shots)} shots, not {size}")
        return (*self.check_packed(output.reshape(len(shots), -1), len(shots)), False)


class FunctionAdapter(Adapter):
    """A function from one detector vector to one vector of observable flips."""

    calling = "function"

    def decode(self, shots: Any) -> tuple[Any, ...]:
        events = np.unpackbits(shots, axis=1, count=self.detectors, bitorder="little")
        given = events.copy()
        flips = np.empty((len(shots), self.observables))
        for index, vector in enumerate(given):
            flips[index] = self.answer(vector)
        if not ((flips == 0) | (flips == 1)).all():
            raise malformed("returned values other than", "0 and 1")
        packed = np.packbits(flips.astype(bool), axis=1, bitorder="little")
        return packed, False, changed_rows(given, events)

    def answer(self, vector: Any) -> Any:
        flips = as_numbers(self.compiled(vector))
        if flips.shape != (self.observables,):
            raise malformed("returned shape", f"{flips.shape}, not {(self.observables,)}")
        return flips


class CorrectionAdapter(FunctionAdapter):
    """An object whose `correct(vector)` lists errors, numbered as in `dem.flattened()`."""

    calling = "correction"

    def __init__(self, compiled: Any, text: str, detectors: int, observables: int, scratch: str):
        super().__init__(compiled, text, detectors, observables, scratch)
        self.errors = [e for e in stim.DetectorErrorModel(text).flattened() if e.type == "error"]

    def answer(self, vector: Any) -> Any:
        unexplained = vector.copy()
        chosen = as_numbers(self.compiled.correct(vector))
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise malformed("returned a correction", "that is not a list of error indices")
        if ((chosen < 0) | (chosen >= len(self.errors))).any():
            raise malformed("returned an index outside", f"the model's {len(self.errors)} errors")
        flips = np.zeros(self.observables, np.uint8)
        for index in chosen.tolist():
            for target in self.errors[index].targets_copy():
                if not target.is_separator():
                    (unexplained if target.is_relative_detector_id() else flips)[target.val] ^= 1
        if unexplained.any():
            left = " ".join(f"D{d}" for d in np.flatnonzero(unexplained)[:20])
            message = f"chose errors {chosen.tolist()[:20]}, which leave {left} lit"
            raise BadAnswer("invalid-correction", "chose errors", message)
        return flips


def as_numbers(output: Any) -> Any:
    if output is None:
        raise BadAnswer("unhandled", "returned None")
    try:
        array = np.asarray(list(output) if isinstance(output, (set, frozenset)) else output)
    except ValueError:
        raise malformed("returned a", "ragged sequence") from None
    if array.dtype.kind not in "biuf":
        raise malformed(
            "returned a", f"{type(output).__name__} of dtype {array.dtype}, not numbers"
        )
    return array


def malformed(cause: str, particulars: str) -> BadAnswer:
    return BadAnswer("malformed", cause, f"{cause} {particulars}")


def changed_rows(given: Any, original: Any) -> Any:
    if given.shape != original.shape:
        return True
    return False if np.array_equal(given, original) else (given != original).any(axis=1)
