"""Between text and tokens: the one place that words a prompt for a model and reads its reply."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, PreTrainedModel

from qecwitness.errors import InputError
from qecwitness.gym.levels import Level

_TOKENS_PER_BATCH = 1 << 13  # bounds the memory of a pretrained model's logits and cache


def in_chat_template(tokenizer: Any, prompts: Sequence[str]) -> list[str]:
    """Each prompt as a user's turn, or as it is if the tokenizer has no template."""
    if not tokenizer.chat_template:
        return list(prompts)
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    return list(tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True))


class LanguageModel:
    """A causal language model with its tokenizer."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer
        # `generate` drops a mask that hides nothing, and then warns about finished rows' padding.
        for module in model.modules():
            if isinstance(module, PreTrainedModel):
                vars(module)["warn_if_padding_and_no_attention_mask"] = lambda *_: None

    def prompt_tokens(self, prompts: Sequence[str]) -> list[list[int]]:
        """The tokens that TRL's GRPOTrainer makes of the prompts in their chat template."""
        texts, start = in_chat_template(self.tokenizer, prompts), self.tokenizer.bos_token
        return self._encode(texts, special=start is None or not texts[0].startswith(start))

    def answer_tokens(self, answers: Sequence[str]) -> list[list[int]]:
        """Each ends with the end-of-text token."""
        distinct, end = list(dict.fromkeys(answers)), [self.tokenizer.eos_token_id]
        tokens = self._encode(distinct, special=False)
        known = {answer: ids + end for answer, ids in zip(distinct, tokens, strict=True)}
        return [known[answer] for answer in answers]

    def longest_answer(self, level: Level) -> int:
        """The tokens in an answer with every word, and those that a recurrent model opens with."""
        opening = getattr(self.model.config, "num_observables", 0)
        return opening + len(self.answer_tokens([", ".join(level.effects.words)])[0])

    def reply(self, prompts: Sequence[str], max_tokens: int) -> list[str]:
        """The greedy continuation of each prompt."""
        if not prompts:
            return []
        tokens, replies = self.prompt_tokens(prompts), [""] * len(prompts)
        room = getattr(self.model.config, "max_position_embeddings", None) or math.inf
        if (longest := max(map(len, tokens))) >= room:
            raise InputError(
                f"A prompt has {longest:,} tokens, and the model reads {room:,} with its reply. "
                "Use --prompt-style compact, or a model with a longer context."
            )
        max_tokens, training = int(min(max_tokens, room - longest)), self.model.training
        self.model.eval()
        try:
            for batch in _batches(list(map(len, tokens)), max_tokens):
                texts = self._generate([tokens[index] for index in batch], max_tokens)
                for index, text in zip(batch, texts, strict=True):
                    replies[index] = text
        finally:
            self.model.train(training)
        return replies

    def _encode(self, texts: Sequence[str], *, special: bool) -> list[list[int]]:
        encoded = self.tokenizer(texts, add_special_tokens=special, return_attention_mask=False)
        tokens: list[list[int]] = encoded["input_ids"]
        return tokens

    def _generate(self, prompts: list[list[int]], max_tokens: int) -> list[str]:
        pad, width = self.tokenizer.pad_token_id, max(map(len, prompts))
        ids = np.array([[pad] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = np.arange(width, 0, -1) <= np.array(list(map(len, prompts)))[:, None]
        config = GenerationConfig(  # type: ignore[no-untyped-call]
            do_sample=False,
            max_new_tokens=max_tokens,
            pad_token_id=pad,
            eos_token_id=self.tokenizer.eos_token_id,
        )
        output = self.model.generate(
            input_ids=torch.tensor(ids, device=self.model.device),
            attention_mask=torch.tensor(mask, dtype=torch.long, device=self.model.device),
            generation_config=config,
        )
        rows = list(map(tuple, output[:, width:].tolist()))
        texts = {row: self.tokenizer.decode(row, skip_special_tokens=True) for row in set(rows)}
        return [texts[row] for row in rows]


def _batches(lengths: list[int], max_tokens: int) -> Iterator[list[int]]:
    """Indices of prompts of like length, which need little padding and finish together."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, _TOKENS_PER_BATCH // (lengths[order[start]] + max_tokens // 4))
        yield order[start : start + size]
        start += size
