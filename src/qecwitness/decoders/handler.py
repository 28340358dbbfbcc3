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
from .forms import Adapter, adapt


class DecoderHandler:
    def __init__(self) -> None:
        self._found: Any = None
        self._decoder: Any = None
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
            return "sinter-class" if isinstance(decoder, type) else "sinter"
        if not callable(decoder):
            raise TypeError(f"it is a {type(decoder).__name__}, not a decoder")
        if _takes(decoder, 1) is False:
            signature = inspect.signature(decoder)
            raise TypeError(f"it takes {signature}, and must take one argument, the model")
        self._decoder = decoder
        return "make"

    def compile(self, text: str, slot: int, scratch: str) -> tuple[str, list[str]]:
        """Returns how to call it, and the packages that it imported, which restarts can keep."""
        before = set(sys.modules)
        try:
            dem = stim.DetectorErrorModel(text)
        except (ValueError, IndexError) as error:
            raise Declined(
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
            # sinter's own `decode_via_files` only compiles again.
            base = getattr(sys.modules.get("sinter"), "Decoder", None)
            own = getattr(type(self._decoder), "decode_via_files", None)
            if own in (None, getattr(base, "decode_via_files", None)):
                raise
            return self._decoder

    def decode(self, shots: Any, slot: int) -> dict[str, Any]:
        flips, *masks = self._compiled[slot].decode(shots)
        discarded, mutated = (np.broadcast_to(mask, len(shots)) for mask in masks)
        return {"flips": flips, "discarded": discarded, "mutated": mutated}

    def release(self) -> None:
        self._compiled.clear()
        self._found = self._decoder = None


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
