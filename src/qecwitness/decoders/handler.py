"""The worker's handler for decoders: it loads one, compiles models and decodes batches."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import stim

from ..workers.errors import Declined, Refusal
from ..workers.loading import load_object, load_program
from .forms import Adapter, adapt, as_numbers
from .vectors import Columns, VectorAdapter, has_decode

_OTHER_FORMS = ("decode_shots_bit_packed", "decode_via_files", "correct")


class DecoderHandler:
    def __init__(self) -> None:
        self._found: Any = None
        self._decoder: Any = None
        self._entry = "make"
        self._compiled: dict[int, Adapter] = {}

    def load(self, origin: str, key: str | None, **where: Any) -> str | list[str]:
        """Returns what sort of object it is; or the keys of a dictionary, if no `key` chose one."""
        decoder = self._found = _FINDERS[origin](**where) if self._found is None else self._found
        if (decoders := _as_dictionary(decoder)) is not None:
            keys = [str(known) for known in decoders]
            if not keys or key not in (None, *keys):
                raise Refusal(f"Its dictionary holds {', '.join(keys) or 'no decoder'}.")
            if key is None:
                return keys
            decoder = list(decoders.values())[keys.index(key)]
        if _is_sinter_decoder(decoder):
            self._decoder = decoder() if isinstance(decoder, type) else decoder
            self._entry = "sinter-class" if isinstance(decoder, type) else "sinter"
            return self._entry
        takes_nothing = callable(decoder) and _takes(decoder, 1) is _takes(decoder, 2) is False
        if isinstance(decoder, type) and has_decode(decoder) and takes_nothing:
            self._decoder, self._entry = decoder(), "live-class"
        elif not callable(decoder):
            if isinstance(decoder, bytes) or not has_decode(decoder):
                raise TypeError(f"it is a {type(decoder).__name__}, not a decoder")
            self._decoder, self._entry = decoder, "live"
        elif takes_nothing:
            signature = inspect.signature(decoder)
            raise TypeError(f"it takes {signature}, and must take the model, or checks and priors")
        else:
            self._decoder, self._entry = (
                decoder,
                "matrix" if _takes(decoder, 1) is False else "make",
            )
        return self._entry

    def compile(
        self, text: str, slot: int, scratch: str, is_matrix: bool, returns: str | None
    ) -> tuple[str, str, list[str]]:
        """Returns its form, and the packages that it imported, which restarts can keep."""
        before = set(sys.modules)
        try:
            dem = stim.DetectorErrorModel(text)
        except (ValueError, IndexError) as error:
            raise Declined(
                f"The decoder's Stim, {stim.__version__}, cannot read the model ({error}). "
                "Upgrade Stim in its environment."
            ) from None

        def adapted(entry: str) -> Adapter:
            compiled = self._build(entry, dem)
            from_model = entry in ("make", "sinter", "sinter-class") and not is_matrix
            # A function that was made from a model answers with flips.
            gives_vectors = not from_model if callable(compiled) else has_decode(compiled)
            if gives_vectors and not any(hasattr(compiled, name) for name in _OTHER_FORMS):
                return VectorAdapter(compiled, dem, returns)
            return adapt(compiled, text, dem.num_detectors, dem.num_observables, scratch)

        entry = self._entry
        try:
            self._compiled[slot] = adapted(entry)
        except Exception:
            # Only a call tells whether one argument is for the model, the checks or a syndrome.
            others = ["checks"] * is_matrix + ["live"] if entry == "make" else []
            entry = next((other for other in others if _answers(adapted, other, dem)), "")
            if not entry:
                raise
            self._compiled[slot] = adapted(entry)
        imported = [name for name in list(sys.modules) if name not in before and "." not in name]
        return entry, self._compiled[slot].calling, imported

    def _build(self, entry: str, dem: stim.DetectorErrorModel) -> Any:
        if entry in ("matrix", "checks"):
            columns = Columns(dem)
            return self._decoder(columns.checks, *[columns.priors] * (entry == "matrix"))
        if entry == "make":
            return self._decoder(dem)
        return self._decoder if entry in ("live", "live-class") else self._compile_sinter(dem)

    def _compile_sinter(self, dem: stim.DetectorErrorModel) -> Any:
        if not hasattr(self._decoder, "compile_decoder_for_dem"):
            return self._decoder
        try:
            return self._decoder.compile_decoder_for_dem(dem=dem)
        except NotImplementedError:
            # sinter's own `decode_via_files` only compiles again.
            base = getattr(sys.modules.get("sinter"), "Decoder", None)
            own = getattr(type(self._decoder), "decode_via_files", None)
            if own in (None, getattr(base, "decode_via_files", None)):
                raise
            return self._decoder

    def decode(self, shots: Any, slot: int) -> dict[str, Any]:
        flips, *masks = self._compiled[slot].decode(shots)
        discarded, mutated, invalid = (np.broadcast_to(m, len(shots)) for m in [*masks, False][:3])
        return {"flips": flips, "discarded": discarded, "mutated": mutated, "invalid": invalid}

    def release(self) -> None:
        self._compiled.clear()
        self._found = self._decoder = None


def _answers(adapted: Any, entry: str, dem: stim.DetectorErrorModel) -> bool:
    """Whether the decoder, taken this way, gives a vector for the empty syndrome."""
    try:
        adapter = adapted(entry)
        shape = [1] * (adapter.calling == "decode_batch") + [dem.num_detectors]
        answer = getattr(adapter.compiled, adapter.calling)(np.zeros(shape, np.uint8))
        return bool(as_numbers(answer).ndim)
    except Exception:
        return False


def _built_in(name: str, sinter_folder: str) -> Any:
    if importlib.util.find_spec("sinter") is None:
        # sinter is pure Python, so our copy serves an environment that lacks it.
        spec: Any = importlib.util.spec_from_file_location(
            "sinter", os.path.join(sinter_folder, "__init__.py")
        )
        sys.modules["sinter"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    known = importlib.import_module("sinter").BUILT_IN_DECODERS
    if name not in known:
        raise LookupError(f"sinter has no such decoder; it has {', '.join(known)}")
    if name.startswith("pymatching"):
        importlib.import_module("pymatching")  # now, so that restarts need not
    return known[name]


def _policy(name: str) -> Any:
    return load_object("qecwitness.policy.decoder:PolicyDecoder")(name)


_FINDERS: dict[str, Any] = {
    "own": load_program,
    "built-in": _built_in,
    "policy": _policy,
}


def _as_dictionary(found: Any) -> Mapping[Any, Any] | None:
    """A dictionary of decoders, or sinter's way to name one: a function of no arguments."""
    if callable(found) and not isinstance(found, type) and not _is_sinter_decoder(found):
        if _takes(found, 1) is False and _takes(found, 0):
            found = found()
        elif _takes(found, 0) is not False:  # it may be either, and only a call can tell
            with contextlib.suppress(Exception):
                found = found()
    return found if isinstance(found, Mapping) else None


def _is_sinter_decoder(decoder: Any) -> bool:
    return hasattr(decoder, "compile_decoder_for_dem") or hasattr(decoder, "decode_via_files")


def _takes(function: Any, count: int) -> bool | None:
    """None for a compiled function, which has no signature."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except ValueError:
        return None
    except TypeError:
        return False
    return True
