"""Lays examples out as the tensors of one batch."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np
import torch

_IGNORED = -100
_ROW_TOKENS = 32
"""Short rows keep attention cheap, and this many still fill almost completely."""


class Example(NamedTuple):
    """The tokens of a prompt, and of an answer with its end-of-text token."""

    prompt: list[int]
    answer: list[int]

    @property
    def size(self) -> int:
        return len(self.prompt) + len(self.answer)


def packed(examples: list[Example]) -> dict[str, torch.Tensor]:
    """Several examples a row. Transformers keeps them apart where the positions restart.

    The end-of-text token is only ever predicted, so it takes no place among the inputs.
    """
    waiting = sorted(examples, key=lambda example: example.size)
    sizes = [example.size - 1 for example in waiting]
    width = max(_ROW_TOKENS, -(-sizes[-1] // 8) * 8)
    inputs: list[int] = []
    positions: list[int] = []
    targets: list[int] = []
    while waiting:
        room = width
        while fitting := bisect_right(sizes, room):
            size, (prompt, answer) = sizes.pop(fitting - 1), waiting.pop(fitting - 1)
            inputs += prompt + answer[:-1]
            positions += range(size)
            targets += [_IGNORED] * (len(prompt) - 1) + answer
            room -= size
        inputs += inputs[-1:] * room  # any token will do: each is a sequence with no target
        positions += [0] * room
        targets += [_IGNORED] * room
    ids, places, labels = torch.from_numpy(np.array([inputs, positions, targets])).view(
        3, -1, width
    )
    return {"input_ids": ids, "position_ids": places, "labels": labels, "shift_labels": labels}


def padded(examples: list[Example], pad: int) -> dict[str, torch.Tensor]:
    """One example a row, which suits any architecture."""
    ids = torch.full((len(examples), max(example.size for example in examples)), pad)
    labels, mask = torch.full_like(ids, _IGNORED), torch.zeros_like(ids)
    for row, example in enumerate(examples):
        ids[row, : example.size] = torch.tensor(example.prompt + example.answer)
        labels[row, len(example.prompt) : example.size] = torch.tensor(example.answer)
        mask[row, : example.size] = 1
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}
