"""The worker's handler for decoders: it loads one, compiles models and decodes batches."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import pickle
import sys
from typing import Any

import numpy as np
import stim

from .adapters import Adapter, adapt
from .loading import load_object


class UnsupportedModelError(Exception):
    """Stands for qecwitness's exception of this name, which the worker cannot import."""


class DecoderHandler:
    def __init__(self) -> None:
        self._decoder: Any = None
        self._compiled: dict[int, Adapter] = {}

    def load_named(self, name: str) -> str:
        return self._adopt(load_object(name))

    def load_built_in(self, name: str, sinter_folder: str) -> str:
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
        return self._adopt(known[name])

    def load_policy(self, name: str) -> str:
        return self._adopt(load_object("qecwitness.policy.decoder:PolicyDecoder")(name))

    def load_pickled(self, pickled: Any, path: list[str]) -> str:
        """For an object that the caller passed to the Python API; never for a file."""
        sys.path[:0] = path
        return self._adopt(pickle.loads(pickled.tobytes()))

    def _adopt(self, decoder: Any) -> str:
        """Returns what sort of object it is."""
        if _is_sinter_decoder(decoder):
            self._decoder = decoder() if isinstance(decoder, type) else decoder
            return "sinter-class" if isinstance(decoder, type) else "sinter"
        if not callable(decoder):
            raise TypeError(f"it is a {type(decoder).__name__}, not a decoder")
        _require_one_argument(decoder)
        self._decoder = decoder
        return "make"

    def compile(self, text: str, slot: int, scratch: str) -> tuple[str, list[str]]:
        """Returns how to call it, and the packages that it imported, which restarts can keep."""
        before = set(sys.modules)
        try:
            dem = stim.DetectorErrorModel(text)
        except (ValueError, IndexError) as error:
            raise UnsupportedModelError(
                f"The decoder's Stim, {stim.__version__}, cannot read the model ({error}). "
                "Upgrade Stim in its environment."
            ) from None
        shape = dem.num_detectors, dem.num_observables
        if not _is_sinter_decoder(self._decoder):
            compiled = self._decoder(dem)
        else:
            compiled = self._compile_sinter(dem)
        self._compiled[slot] = adapt(compiled, text, *shape, scratch)
        imported = [name for name in list(sys.modules) if name not in before and "." not in name]
        return self._compiled[slot].calling, imported

    def _compile_sinter(self, dem: stim.DetectorErrorModel) -> Any:
        if not hasattr(self._decoder, "compile_decoder_for_dem"):
            return self._decoder
        try:
            return self._decoder.compile_decoder_for_dem(dem=dem)
        except NotImplementedError:
            owner = getattr(getattr(self._decoder, "decode_via_files", None), "__qualname__", "")
            if owner == "Decoder.decode_via_files" or not hasattr(
                self._decoder, "decode_via_files"
            ):
                raise
            return self._decoder

    def decode(self, shots: Any, slot: int) -> dict[str, Any]:
        predictions, discarded, mutated = self._compiled[slot].decode(shots)
        return {
            "predictions": predictions,
            "discarded": np.flatnonzero(discarded),
            "mutated": np.flatnonzero(mutated),
        }

    def release(self) -> None:
        self._compiled.clear()
        self._decoder = None


def _is_sinter_decoder(decoder: Any) -> bool:
    return hasattr(decoder, "compile_decoder_for_dem") or hasattr(decoder, "decode_via_files")


def _require_one_argument(make: Any) -> None:
    try:
        signature = inspect.signature(make)
    except ValueError:  # compiled functions have none
        return
    try:
        signature.bind(None)
    except TypeError:
        raise TypeError(f"it takes {signature}, and must take one argument, the model") from None
