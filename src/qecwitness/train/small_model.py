"""The models that are trained from scratch, with one token for each word."""

from collections.abc import Sequence
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from qecwitness.errors import InputError
from qecwitness.gym.levels import Level
from qecwitness.gym.options import PromptStyle
from qecwitness.gym.prompts import END_OF_COMPACT_PROMPT
from qecwitness.gym.prose import NO_CORRECTION
from qecwitness.policy.language_model import LanguageModel
from qecwitness.policy.libraries import refusing
from qecwitness.policy.recurrent import RecurrentConfig, RecurrentForCausalLM
from qecwitness.policy.safety import no_fetched_code
from qecwitness.train.layout import check_sets, cuts, layout_of
from qecwitness.train.recipes import HEAD_SIZE, Recipe
from qecwitness.train.simulation import Simulator

_END, _UNKNOWN, _KEEP = "<end>", "<unknown>", "<keep>"
_INPUT_SPREAD = 0.3  # few inputs are 1 at a time, so each must move the state by itself
_LEAST_POSITIONS = 160  # room to go on to L3_stretch later


def new_model(recipe: Recipe, levels: Sequence[Level]) -> LanguageModel:
    if recipe.architecture == "recurrent":
        return _new_recurrent(recipe, levels[-1])
    return _new_gpt2(recipe, levels)


def _new_gpt2(recipe: Recipe, levels: Sequence[Level]) -> LanguageModel:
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


def _new_recurrent(recipe: Recipe, level: Level) -> LanguageModel:
    unseen = [_KEEP, *(_flip_words(level) if level.readout else [])]
    tokenizer = _tokenizer([_END, _UNKNOWN, *unseen], [level], recipe.prompt_style)
    tokenizer.add_special_tokens({"extra_special_tokens": unseen})
    layout, token = layout_of(level), tokenizer.convert_tokens_to_ids
    simulator = Simulator(level, layout)
    config = RecurrentConfig(
        vocab_size=len(tokenizer),
        hidden_size=recipe.width,
        num_hidden_layers=recipe.layers,
        cuts=cuts(simulator.parts, layout),
        first_detector_token_id=token("D0"),
        prompt_end_token_id=token(END_OF_COMPACT_PROMPT),
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        **_shape(level),
    )
    model = RecurrentForCausalLM(config)
    reader, count = model.backbone.reader, level.num_observables
    with torch.no_grad():
        reader.inputs.weight.normal_(std=_INPUT_SPREAD)
        reader.error_odds[:, 0] = torch.tensor(simulator.error_chances).logit(1e-4)
        model.lm_head.weight[:, -count:] = 0
        model.lm_head.weight[token(_flip_words(level)), -count:] = torch.eye(count)
    return LanguageModel(model, tokenizer)


def _shape(level: Level) -> dict[str, Any]:
    """What a recurrent model's weights take for granted about a level."""
    layout = layout_of(level)
    return {
        "num_rounds": layout.num_rounds,
        "num_places": layout.num_places,
        "num_observables": level.num_observables,
        "slots": (layout.rounds * layout.num_places + layout.places).tolist(),
        "checks": check_sets(level),
        "errors_per_round": layout.errors_per_round,
    }


def _flip_words(level: Level) -> list[str]:
    """They are the answer, or else thinking before a frame, which the text leaves out."""
    names = [f"L{index}" for index in range(level.num_observables)]
    return [f"<{name}>" for name in names] if level.readout else names


def reply_tokens(recurrent: LanguageModel, level: Level, effect: int) -> list[int]:
    """What a recurrent model should generate for an answer with this effect."""
    classes = effect >> level.effects.num_checks
    words = [word if classes >> i & 1 else _KEEP for i, word in enumerate(_flip_words(level))]
    if level.readout or not classes:
        words += level.effects.text(effect).split(", ")
    return list(recurrent.tokenizer.convert_tokens_to_ids([*words, _END]))


def add_words(small: LanguageModel, levels: Sequence[Level], style: PromptStyle) -> None:
    """Makes room in a trained small model for the words of new levels."""
    if isinstance(config := small.model.config, RecurrentConfig):
        level, words = levels[-1], small.tokenizer.get_vocab().keys()
        fits = all(getattr(config, name) == value for name, value in _shape(level).items())
        if not (fits and words >= {*level.effects.words, *_flip_words(level)}):
            raise InputError(
                f"A recurrent model keeps its rounds, places and answers, and {level.name} has "
                "others. Leave out --model."
            )
        return
    if _positions(levels, style) > small.model.config.n_positions:
        raise InputError(
            f"The prompts of {levels[-1].name} are too long for this model. Leave out --model."
        )
    known = small.tokenizer.get_vocab()
    small.tokenizer = _tokenizer(sorted(known, key=known.get), levels, style)
    small.model.resize_token_embeddings(len(small.tokenizer), mean_resizing=False)


def _positions(levels: Sequence[Level], style: PromptStyle) -> int:
    return max(
        len(level.prompts.vocabulary(style)) + len(level.effects.words) + 1 for level in levels
    )


def _tokenizer(known: list[str], levels: Sequence[Level], style: PromptStyle) -> Any:
    words = [*known, NO_CORRECTION]
    for level in levels:
        words += level.prompts.vocabulary(style)
        words += level.effects.words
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
