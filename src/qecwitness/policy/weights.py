"""Loads models and tokenizers. Only safetensors are read, and no code from a model is run."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig
from transformers.utils.logging import disable_progress_bar

from qecwitness.errors import InputError
from qecwitness.policy.loading import first_line, train_extra
from qecwitness.policy.manifest import Manifest

_ADAPTER_FILE = "adapter_model.safetensors"


def fast_dtype() -> torch.dtype:
    """The narrowest float that the device computes natively. An emulated one is far slower."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def import_bitsandbytes() -> None:
    """Imports it before TRL or PEFT do, when it would fetch a kernel from the Hub and run it."""
    kernels = sys.modules.pop("kernels", None)
    sys.modules["kernels"] = None  # type: ignore[assignment]
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    try:
        with train_extra():
            import bitsandbytes  # noqa: F401
    finally:
        del sys.modules["kernels"]
        if kernels is not None:
            sys.modules["kernels"] = kernels


def load_model(source: str, manifest: Manifest) -> Any:
    on_gpu = torch.cuda.is_available()
    # Weights that training updates stay in full precision; a frozen base on a GPU need not.
    dtype = fast_dtype() if on_gpu and manifest.lora_rank else torch.float32
    options: dict[str, Any] = {}
    if manifest.load_in_4bit:
        options["quantization_config"] = BitsAndBytesConfig(  # type: ignore[no-untyped-call]
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
        )
    with _explaining(source):
        model: Any = AutoModelForCausalLM.from_pretrained(
            source,
            dtype=dtype,
            device_map="cuda:0" if on_gpu else "cpu",
            attn_implementation=manifest.attention,
            use_safetensors=True,
            trust_remote_code=False,
            **options,
        )
    # On some processors, one pass in eval mode would repack 4-bit weights for good, into a layout
    # that gives wrong gradients.
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model


def load_tokenizer(source: str) -> Any:
    with _explaining(source):
        tokenizer: Any = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if tokenizer.eos_token is None:
        raise InputError(f"{source} has no end-of-text token. Choose a causal language model.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def load_saved(folder: Path, manifest: Manifest, *, trainable: bool = False) -> tuple[Any, Any]:
    """The model and tokenizer of a policy's folder."""
    tokenizer = load_tokenizer(str(folder))
    if not manifest.lora_rank:
        return load_model(str(folder), manifest), tokenizer
    import_bitsandbytes()
    with train_extra():
        from peft import PeftModel  # slow to import, and a small policy does without

    if manifest.base is None or not (folder / _ADAPTER_FILE).is_file():
        raise InputError(f"{folder} lacks {_ADAPTER_FILE} or its base. Restore it from a copy.")
    base = load_model(manifest.base, manifest)
    with _explaining(str(folder)):
        return PeftModel.from_pretrained(base, folder, is_trainable=trainable), tokenizer


@contextmanager
def _explaining(source: str) -> Iterator[None]:
    disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise InputError(
            f"Cannot load {source}: {first_line(error)} It must be a causal language model with "
            "safetensors weights and a tokenizer, which supports the options given."
        ) from None
