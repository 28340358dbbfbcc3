"""A causal language model that reads a prompt round by round, and writes its answer word by word.

A word such as `D17` has its position in space and time, and not in the prompt. At the `=` that
ends a prompt, a recurrent network goes through the rounds and leaves a logit for each observable.
The reply opens with a token for each observable, which keeps or flips it, and a second recurrent
network then spells out the answer. All weights are learned, and no decoder takes part.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad, silu
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    GenerationMixin,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.utils.generic import ModelOutput

_WRITER_WIDTH = 128  # it has only to remember which checks its answer has yet to explain


class RecurrentConfig(PreTrainedConfig):  # type: ignore[no-untyped-call]
    """Detector d has the token `first_detector_token_id + d`.

    Attributes:
        slots: for each detector, `round * num_places + place`.
        cuts: sets of places, whose running parities are inputs beside those of single places.
        checks: sets of detectors, whose parities a frame must have.
        errors_per_round: the width of a head that only training reads.
    """

    model_type = "qecwitness_recurrent"
    auto_map: ClassVar[dict[str, str]] = {}  # TRL reads it of any model that Transformers lacks

    vocab_size: int = 1
    hidden_size: int = 1
    num_hidden_layers: int = 1
    num_rounds: int = 1
    num_places: int = 1
    num_observables: int = 1
    slots: list[int] | tuple[int, ...] = ()
    cuts: list[list[int]] | tuple[list[int], ...] = ()
    checks: list[list[int]] | tuple[list[int], ...] = ()
    errors_per_round: int = 1
    first_detector_token_id: int = 0
    prompt_end_token_id: int = 0
    bos_token_id: int | None = None
    eos_token_id: int | None = None
    pad_token_id: int | None = None
    tie_word_embeddings: bool = False


def _membership(sets: Any, size: int) -> Tensor:
    """Shape (size, sets). Loading builds a model on no device, and leaves these as they are."""
    matrix = torch.zeros(size, len(sets), device="cpu")
    for column, members in enumerate(sets):
        matrix[list(members), column] = 1
    return matrix


class Reader(nn.Module):
    """From detection events to a state after each round."""

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__()
        width, layers, places = config.hidden_size, config.num_hidden_layers, config.num_places
        self._shape = config.num_rounds, places
        self._slots = torch.tensor(config.slots, device="cpu")
        self._cuts = _membership(config.cuts, places)
        self.inputs = nn.Linear(4 * places + len(config.cuts), width, bias=False)
        self.rounds = nn.Parameter(torch.zeros(config.num_rounds, 1, width))
        self.carry = nn.Linear(width, width, bias=False)
        self.up = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(layers))
        self.down = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(layers))
        self.classes = nn.Linear(width, config.num_observables)
        self.errors = nn.Parameter(torch.zeros(config.num_rounds, width, config.errors_per_round))
        self.error_odds = nn.Parameter(torch.zeros(config.num_rounds, 1, config.errors_per_round))

    def forward(self, events: Tensor) -> Tensor:
        """From shape (shots, detectors) to (rounds, shots, width)."""
        (rounds, places), device = self._shape, events.device
        grid = events.new_zeros(len(events), rounds * places)
        grid[:, self._slots.to(device)] = events
        grid = grid.view(-1, rounds, places).transpose(0, 1)
        # A network is slow to learn parities, and the class is one, so it is given running ones.
        counts = torch.cat([grid, grid @ self._cuts.to(device)], 2)
        parities = counts.to(torch.uint8).cumsum(0, dtype=torch.uint8) & 1
        around = pad(grid, (0, 0, 0, 0, 1, 1))
        seen = self.inputs(torch.cat([around[:-2], grid, around[2:], parities], 2)) + self.rounds
        states: list[Tensor] = []
        for state in seen.unbind():
            if states:
                state = torch.addmm(state, states[-1], self.carry.weight.T)
            for up, down in zip(self.up, self.down, strict=True):
                gate, value = up(layer_norm(state, state.shape[1:])).chunk(2, 1)
                state = state + down(silu(gate) * value)
            states.append(layer_norm(state, state.shape[1:]))
        return torch.stack(states)


@dataclass
class RecurrentOutput(ModelOutput):
    """`cache` has the class logits and the writer's context, which the prompt alone decides."""

    logits: Tensor | None = None
    last_hidden_state: Tensor | None = None
    cache: tuple[Tensor, Tensor] | None = None


class RecurrentBackbone(nn.Module):
    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__()
        self.config, self.reader = config, Reader(config)
        self._checks = _membership(config.checks, len(config.slots))
        self.context = nn.Sequential(
            nn.Linear(len(config.checks) + config.num_observables, 2 * _WRITER_WIDTH),
            nn.GELU(),
            nn.Linear(2 * _WRITER_WIDTH, _WRITER_WIDTH),
        )
        self.words = nn.Embedding(config.vocab_size, _WRITER_WIDTH)
        self.writer = nn.GRU(_WRITER_WIDTH, _WRITER_WIDTH, batch_first=True)
        self.opening = nn.Parameter(torch.zeros(1, 1, _WRITER_WIDTH))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        cache: tuple[Tensor, Tensor] | None = None,
        **_: Any,
    ) -> RecurrentOutput:
        """Hidden states are zero before the prompt's end: the prompt is read, and not predicted."""
        config, length = self.config, input_ids.shape[1]
        real = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        ends = (input_ids == config.prompt_end_token_id) & real.bool()
        in_prompt = ends.cumsum(1) == 0
        if cache is None:
            counts = self.opening.new_zeros(len(input_ids), config.vocab_size)
            counts.scatter_add_(1, input_ids, (in_prompt * real).to(counts.dtype))
            events = counts[:, config.first_detector_token_id :][:, : len(config.slots)]
            logits = self.reader.classes(self.reader(events)[-1])
            cache = logits, self.context_of(events, logits)
        end, steps = in_prompt.sum(1, keepdim=True), torch.arange(length, device=input_ids.device)
        reply = (end + 1 + steps[: max(0, length - 1 - int(end.min()))]).clamp(max=length - 1)
        written = self.write(*cache, input_ids.gather(1, reply))
        places = (steps - end).clamp(min=0)[..., None].expand(-1, -1, written.shape[2])
        hidden = written.gather(1, places) * ~in_prompt[..., None]
        return RecurrentOutput(last_hidden_state=hidden, cache=cache)

    def context_of(self, events: Tensor, logits: Tensor) -> Tensor:
        net = (events @ self._checks.to(events.device)) % 2
        context: Tensor = self.context(torch.cat([2 * net - 1, logits.tanh()], 1))
        return context

    def write(self, logits: Tensor, context: Tensor, reply: Tensor) -> Tensor:
        """The hidden state at the prompt's end, and after each token of the reply."""
        states = self.opening.expand(len(reply), -1, -1)
        if reply.shape[1]:
            states = torch.cat([states, self.writer(self.words(reply) + context[:, None])[0]], 1)
        turns = torch.eye(states.shape[1], logits.shape[1], device=logits.device)
        return torch.cat([states, turns * logits[:, None]], 2)


class RecurrentForCausalLM(PreTrainedModel, GenerationMixin):  # type: ignore[no-untyped-call]
    config: RecurrentConfig
    base_model_prefix = "backbone"

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config)
        self.backbone = RecurrentBackbone(config)
        self.lm_head = nn.Linear(_WRITER_WIDTH + config.num_observables, config.vocab_size)
        self.post_init()  # type: ignore[no-untyped-call]

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        cache: tuple[Tensor, Tensor] | None = None,
        logits_to_keep: int = 0,
        **_: Any,
    ) -> RecurrentOutput:
        output = self.backbone(input_ids, attention_mask, cache)
        hidden = output.last_hidden_state[:, -logits_to_keep:]
        return RecurrentOutput(logits=self.lm_head(hidden), cache=output.cache)

    def prepare_inputs_for_generation(self, input_ids: Tensor, **kwargs: Any) -> dict[str, Any]:
        """The whole sequence each time: a reply is short, and the cache spares the reading."""
        kept = {name: kwargs.get(name) for name in ("attention_mask", "cache")}
        return kept | {"input_ids": input_ids, "logits_to_keep": 1}

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.words

    def _init_weights(self, module: nn.Module) -> None:
        """Torch's own first weights stand."""

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False


AutoConfig.register(RecurrentConfig.model_type, RecurrentConfig)
AutoModelForCausalLM.register(RecurrentConfig, RecurrentForCausalLM)
