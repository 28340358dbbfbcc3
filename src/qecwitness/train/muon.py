"""The small model's optimizer: Muon for the hidden matrices, AdamW for the rest.

Muon (Jordan et al., 2024) replaces a matrix's momentum by the nearest orthogonal matrix. The one in
torch cannot serve here: a Trainer takes a single optimizer, which must also update vectors, and it
computes in bfloat16 even on processors that have to emulate that.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch

# As published, and as in torch.optim.Muon.
_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAMW_RMS = 0.2


class Muon(torch.optim.AdamW):
    """Updates are scaled to the size of AdamW's, so that one learning rate serves both.

    Args:
        decay: the weight decay of the `hidden` matrices, and that of the model's other weights.
        each: a `map`, which may use threads.
    """

    def __init__(
        self,
        model: Any,
        hidden: list[torch.Tensor],
        dtype: torch.dtype,
        learning_rate: float,
        decay: tuple[float, float],
        each: Callable[..., Iterable[torch.Tensor]] = map,
    ) -> None:
        others = [p for p in model.parameters() if all(p is not matrix for matrix in hidden)]
        groups = [
            {"params": weights, "weight_decay": rate}
            for weights, rate in zip((hidden, others), decay, strict=True)
        ]
        super().__init__(groups, learning_rate, betas=(0.9, 0.98), fused=True)
        # A fused optimizer tells the fp16 scaler that it will unscale gradients and skip an
        # overflow by itself. Only AdamW's part would, so the scaler must do both.
        self._step_supports_amp_scaling = False
        self._dtype, self._each = dtype, each

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        # Matrices of one shape are orthogonalised together, which saves most of the calls.
        alike = defaultdict(list)
        for matrix in group["params"]:
            state = self.state[matrix]
            if not state:  # AdamW expects a step count in every state that it loads
                state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(matrix))
            state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            update = matrix.grad.lerp_(state["momentum"], _MOMENTUM).to(self._dtype)
            matrix.grad = None  # so AdamW passes over it
            pair = (matrix.T, update.T) if len(matrix) > matrix.shape[1] else (matrix, update)
            alike[pair[0].shape].append(pair)
        stacks = [torch.stack([update for _, update in pairs]) for pairs in alike.values()]
        nearest = self._each(_orthogonalize, stacks)
        for (shape, pairs), updates in zip(alike.items(), nearest, strict=True):
            for (matrix, _), update in zip(pairs, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * _ADAMW_RMS * max(shape) ** 0.5)
        return super().step(closure)


def _orthogonalize(wide: torch.Tensor) -> torch.Tensor:
    """Moves the singular values of each matrix near 1."""
    a, b, c = _NEWTON_SCHULZ
    wide = wide / wide.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide
