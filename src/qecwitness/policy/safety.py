"""Keeps a model's files from running code, which `trust_remote_code=False` alone does not.

Settings that name code are refused before loading. While loading, the ways by which
Transformers fetches code are shut as well, since some models take them without any setting.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

from transformers import (
    PreTrainedConfig,
    PreTrainedTokenizerBase,
    dynamic_module_utils,
    modeling_utils,
)
from transformers.integrations import hub_kernels
from transformers.models.auto.tokenization_auto import tokenizer_class_from_name
from transformers.utils.hub import cached_file

from qecwitness.errors import InputError
from qecwitness.policy.libraries import check_attention, import_bitsandbytes

_ADAPTER_FILE = "adapter_model.safetensors"
_ADAPTER_CONFIG = "adapter_config.json"
_BUILT_IN_EXPERTS = (None, "eager", "batched_mm", "grouped_mm")


@contextmanager
def no_fetched_code() -> Iterator[None]:
    def refuse(kernel: str, **_: object) -> NoReturn:
        raise ImportError(f"It needs the Hub kernel {kernel}, and code is never fetched.")

    with (
        # Otherwise layers are swapped for Hub kernels by default.
        patch.object(modeling_utils, "_kernels_enabled", lambda: False),
        # That switch does not cover attention's fallback, or a model's own kernels.
        patch.object(hub_kernels, "get_kernel_hub", refuse, create=True),
        # A nested load that was not told whom to trust would ask at the terminal.
        patch.object(dynamic_module_utils, "TIME_OUT_REMOTE_CODE", 0),
    ):
        yield


def check_model(source: str) -> None:
    """`source` is a folder or a Hub id, of whole weights."""
    if _find(source, _ADAPTER_CONFIG):  # Transformers would load it, and the base that it names
        _refuse(source, f"has an {_ADAPTER_CONFIG} where whole weights are expected")
    shards = _read(source, "model.safetensors.index.json").get("weight_map", {})
    if not all(shard.endswith(".safetensors") for shard in shards.values()):
        _refuse(source, "lists pickled weights in its index")
    _check_settings(source)


def _check_settings(source: str) -> None:
    for name, value in _settings(PreTrainedConfig.get_config_dict(source)[0]):
        if "attn_implementation" in name:
            for each in value.values() if isinstance(value, dict) else [value]:
                check_attention(each, f"config.json of {source}")
        elif "experts_implementation" in name and value not in _BUILT_IN_EXPERTS:
            _refuse(source, f"names the kernel {value!r} for its experts")
        elif name == "transformers_weights" and value:
            _refuse(source, f"names other weights, {value!r}")
        elif name == "quantization_config" and value:
            if value.get("quant_method") != "bitsandbytes":  # the others bring kernels
                _refuse(source, "is quantized, and not by bitsandbytes")
            import_bitsandbytes()


def check_tokenizer(source: str) -> None:
    """Transformers calls `from_pretrained` of whichever of its classes is named."""
    for config in (
        PreTrainedConfig.get_config_dict(source)[0],
        _read(source, "tokenizer_config.json"),
    ):
        name = config.get("tokenizer_class") or ""
        for named in map(tokenizer_class_from_name, {name, name.removesuffix("Fast")} - {""}):
            if named and not (
                isinstance(named, type) and issubclass(named, PreTrainedTokenizerBase)
            ):
                _refuse(source, f"names {name!r} as its tokenizer")


def check_adapter(folder: Path) -> None:
    """PEFT's variants import a module, or unpickle a file, that their nested settings name."""
    config = _read(str(folder), _ADAPTER_CONFIG)
    variants = [name for name, value in config.items() if name.endswith("_config") and value]
    if config.get("peft_type") != "LORA" or variants or not (folder / _ADAPTER_FILE).is_file():
        _refuse(str(folder), f"is not a plain LoRA adapter in {_ADAPTER_FILE}")


def check_checkpoint(folder: Path) -> None:
    """A trainer that resumes loads the weights by itself, and an adapter from every subfolder."""
    if any(folder.glob("pytorch_model*")):
        _refuse(str(folder), "holds pickled weights")
    if (folder / "config.json").exists():
        _check_settings(str(folder))
    for place in {
        file.parent for pattern in ("adapter_*", "*/adapter_*") for file in folder.glob(pattern)
    }:
        check_adapter(place)


def _find(source: str, name: str) -> str | None:
    return cached_file(
        source,
        name,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,  # offline, the cache is all there is
    )


def _read(source: str, name: str) -> dict[str, Any]:
    path = _find(source, name)
    return dict(json.loads(Path(path).read_bytes())) if path else {}


def _settings(config: object) -> Iterator[tuple[str, Any]]:
    """At any depth, since the parts of a model have configurations of their own."""
    if isinstance(config, dict):
        yield from config.items()
        config = list(config.values())
    if isinstance(config, list):
        for part in config:
            yield from _settings(part)


def _refuse(source: str, problem: str) -> NoReturn:
    raise InputError(
        f"{source} {problem}, so loading it could run code. Use what `qecwitness train` wrote, or "
        "a model that Transformers loads from safetensors by itself."
    )
