"""Loads models and tokenizers. Only safetensors are read, and no code from a model is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers.utils
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationConfig
from transformers.utils.logging import disable_progress_bar

from qecwitness.errors import InputError
from qecwitness.policy import recurrent, safety  # noqa: F401  (it registers its model)
from qecwitness.policy.language_model import LanguageModel, in_chat_template
from qecwitness.policy.libraries import import_bitsandbytes, refusing, train_extra
from qecwitness.policy.manifest import Manifest


def fast_dtype() -> torch.dtype:
    """The narrowest float that the device computes natively. An emulated one is far slower."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def runnable_attention(attention: str | None) -> str | None:
    """The default in place of a flash attention that is not installed. The weights suit both."""
    flash = f"is_{attention}_available".replace("attention", "attn")
    missing = str(attention).startswith("flash") and not getattr(transformers.utils, flash)()
    return None if missing else attention


def load_model(source: str, manifest: Manifest, *, frozen: bool = False) -> Any:
    on_gpu = torch.cuda.is_available()
    # Weights that training updates stay in full precision; a frozen base on a GPU need not.
    dtype = fast_dtype() if on_gpu and (frozen or manifest.lora_rank) else torch.float32
    options: dict[str, Any] = {}
    if manifest.load_in_4bit:
        import_bitsandbytes()
        options["quantization_config"] = BitsAndBytesConfig(  # type: ignore[no-untyped-call]
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
        )
    with loading(source):
        safety.check_model(source)
        model: Any = AutoModelForCausalLM.from_pretrained(
            source,
            dtype=dtype,
            device_map="cuda:0" if on_gpu else "cpu",
            attn_implementation=manifest.attention,
            use_safetensors=True,
            trust_remote_code=False,
            **options,
        )
    # A stored one could choose a decoding strategy or a cache that is fetched or compiled. Models
    # also ship penalties for prose, and a frame repeats its Pauli letter on purpose.
    tokens = ("bos_token_id", "eos_token_id", "pad_token_id")
    model.generation_config = GenerationConfig(  # type: ignore[no-untyped-call]
        **{name: getattr(model.generation_config, name) for name in tokens}
    )
    # On some processors, one pass in eval mode would repack 4-bit weights for good, into a layout
    # that gives wrong gradients.
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model


def load_tokenizer(source: str) -> Any:
    with loading(source):
        safety.check_tokenizer(source)
        tokenizer: Any = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        # A chat template runs in Jinja's sandbox. One that tries to leave it fails here.
        in_chat_template(tokenizer, ["?"])
    if tokenizer.eos_token is None:
        raise InputError(f"{source} has no end-of-text token. Choose a causal language model.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def load_saved(folder: Path, manifest: Manifest, *, trainable: bool = False) -> LanguageModel:
    """The model and tokenizer of a policy's folder."""
    tokenizer = load_tokenizer(str(folder))
    if not manifest.lora_rank:
        return LanguageModel(load_model(str(folder), manifest), tokenizer)
    import_bitsandbytes()
    with train_extra():
        from peft import PeftModel  # slow to import, and a small policy does without

    if manifest.base is None:
        raise InputError(f"{folder} does not name its adapter's base. Restore it from a copy.")
    with loading(str(folder)):
        safety.check_adapter(folder)
        model = PeftModel.from_pretrained(
            load_model(manifest.base, manifest), folder, is_trainable=trainable
        )
    return LanguageModel(model, tokenizer)


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Surrounds every load of a model's files."""
    disable_progress_bar()  # type: ignore[no-untyped-call]
    remedy = (
        "It must be a causal language model with safetensors weights and a tokenizer, which "
        "supports the options given."
    )
    # A damaged file can make the libraries raise any kind.
    with refusing(f"Cannot load {source}", remedy, Exception), safety.no_fetched_code():
        yield
