"""The model that is trained from scratch: a small GPT-2 with one token for each word."""

from collections.abc import Sequence
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from qecwitness.errors import InputError
from qecwitness.gym.levels import Level
from qecwitness.gym.options import PromptStyle
from qecwitness.gym.prose import NO_CORRECTION
from qecwitness.policy.language_model import LanguageModel
from qecwitness.policy.libraries import refusing
from qecwitness.policy.safety import no_fetched_code
from qecwitness.train.recipes import HEAD_SIZE, Recipe

_END, _UNKNOWN = "<end>", "<unknown>"
_LEAST_POSITIONS = 160  # room to go on to L3_stretch later


def new_model(recipe: Recipe, levels: Sequence[Level]) -> LanguageModel:
    """GPT-2's fused LayerNorm and learned positions make it a quarter quicker than Llama."""
    tokenizer = _tokenizer([_END, _UNKNOWN], levels, recipe.prompt_style)
    config = AutoConfig.for_model(
        "gpt2",
        vocab_size=len(tokenizer),
        n_positions=max(_LEAST_POSITIONS, _positions(levels, recipe.prompt_style)),
        n_embd=recipe.width,
        n_layer=recipe.layers,
        n_head=recipe.width // HEAD_SIZE,
        activation_function="gelu",
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
        tie_word_embeddings=False,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    build: Any = AutoModelForCausalLM.from_config
    asked = f"attention={recipe.attention!r}"
    with refusing(asked, "Try eager or sdpa.", ValueError, ImportError), no_fetched_code():
        return LanguageModel(build(config, attn_implementation=recipe.attention), tokenizer)


def add_words(small: LanguageModel, levels: Sequence[Level], style: PromptStyle) -> None:
    """Makes room in a trained small model for the words of new levels."""
    if _positions(levels, style) > small.model.config.n_positions:
        raise InputError(
            f"The prompts of {levels[-1].name} are too long for this model. Leave out --model."
        )
    known = small.tokenizer.get_vocab()
    small.tokenizer = _tokenizer(sorted(known, key=known.get), levels, style)
    small.model.resize_token_embeddings(len(small.tokenizer), mean_resizing=False)


def _positions(levels: Sequence[Level], style: PromptStyle) -> int:
    return max(len(level.prompts.vocabulary(style)) + level.num_qubits + 1 for level in levels)


def _tokenizer(known: list[str], levels: Sequence[Level], style: PromptStyle) -> Any:
    words = [*known, NO_CORRECTION]
    for level in levels:
        words += level.prompts.vocabulary(style)
        # Only the Pauli that the readout sees: no other can earn anything.
        words += [f"{q}:{'Z' if b == 'X' else 'X'}" for q, b in enumerate(level.readout.bases)]
    vocabulary = {word: index for index, word in enumerate(dict.fromkeys(words))}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token=_UNKNOWN))
    # Commas are the spaces of an answer. As tokens they would cost a fifth of the time.
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s,]+"), "removed")
    backend.decoder = decoders.Sequence(
        [decoders.WordPiece(cleanup=False), decoders.Replace(" ", ", ")]
    )
    return PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=backend, eos_token=_END, pad_token=_END
    )
