"""SFT of the recurrent model. It takes prompts as bits, which spares their text."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bit_loss
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from trl.trainer.sft_trainer import SFTTrainer

from qecwitness.gym.bits import pack, unpack
from qecwitness.gym.recorded import Recorded
from qecwitness.gym.rewards import CACHE_SIZE
from qecwitness.train.labels import label_source
from qecwitness.train.layout import classes_of, layout_of
from qecwitness.train.recipes import SHARDS
from qecwitness.train.run import TrainingRun
from qecwitness.train.simulation import Simulated, Simulator
from qecwitness.train.small_model import reply_tokens
from qecwitness.train.witnesses import rehearsed

# These decide what a step learns, so a change also changes how a stored run resumes.
_POOL_EXAMPLES = 1 << 12  # spreads the cost of drawing over several steps
_WRITTEN_SHARE = 1 / 8  # spelling out an answer is soon learned, and is dearer than its class
_ERRORS_WEIGHT = 0.1  # the hidden errors teach more at first than the one bit that matters
_LASTING_HINTS = 0.05  # what is left of that weight at the end
_RECORDED_SHARE = 7 / 8  # simulated shots go on beside the few recorded ones
_ADDED_NOISE = 0.45  # times the level's own; it keeps a recorded shot from being learned by heart
_IGNORED = -100

_Bits = NDArray[np.uint8]


class _Shard(NamedTuple):
    """Simulated shots, and others of which only the events and the final class are known."""

    simulated: Simulated
    events: _Bits
    classes: _Bits
    hints: float


class RecurrentLessons:
    def __init__(self, run: TrainingRun) -> None:
        self._run, self._level, recipe = run, run.schedule.target, run.recipe
        self._model = run.language_model.model
        self._simulator = Simulator(self._level, layout_of(self._level))
        self._teacher = label_source(self._level, recipe.teacher, slow_learner=False)
        self._sizes = list(map(len, np.array_split(range(recipe.batch_size), SHARDS)))
        self._per_pool = max(1, _POOL_EXAMPLES // self._sizes[0])
        self._pools: dict[int, tuple[int, Simulated]] = {}
        self._reply = lru_cache(CACHE_SIZE)(
            lambda effect: torch.tensor(reply_tokens(run.language_model, self._level, effect))
        )
        self.shards = [shard for shard, size in enumerate(self._sizes) if size]

    def loss(self, index: int, shard: int) -> Tensor:
        """This shard's part of the loss of one batch."""
        simulated, events, classes, hints = self._shard(index, shard)
        reader, others = self._model.backbone.reader, len(events)
        read = self._tensor(np.concatenate([events, simulated.events]))
        states = reader(read)
        logits = reader.classes(states)
        final = self._tensor(np.concatenate([classes, simulated.classes[:, -1]]))
        loss = bit_loss(logits[-1], final, reduction="sum")
        # The classes so far and the errors are not asked for, but they show how the class arises.
        so_far, errors = (self._tensor(bits).transpose(0, 1) for bits in simulated[1:])
        loss += hints * bit_loss(logits[:, others:], so_far, reduction="sum") / len(logits)
        odds = torch.baddbmm(reader.error_odds, states[:, others:], reader.errors)
        loss += (hints + _LASTING_HINTS) * _ERRORS_WEIGHT * bit_loss(odds, errors, reduction="sum")
        # The other shots come first, or the writer would undo what they teach against the model.
        written = slice(max(1, int(len(read) * _WRITTEN_SHARE)))
        loss += self._writing_loss(read[written], logits[-1, written].detach(), final[written])
        return loss / self._run.recipe.batch_size

    @torch.no_grad()
    def loss_on(self, shots: Recorded) -> float:
        reader, (events, classes) = self._model.backbone.reader, self._unpacked(shots)
        parts = torch.split(self._tensor(events), self._run.recipe.batch_size)
        logits = torch.cat([reader.classes(reader(part)[-1]) for part in parts])
        return float(bit_loss(logits, self._tensor(classes), reduction="sum")) / len(events)

    def count(self, index: int) -> None:
        """Notes where the shots of a batch came from."""
        for shard in self.shards:
            recorded, witnesses = self._others(index, shard)
            simulated = self._sizes[shard] - recorded - len(witnesses)
            mix = {self._level.name: simulated, "recorded": recorded, "witnesses": len(witnesses)}
            self._run.level_mix.update(mix)

    def _writing_loss(self, events: Tensor, logits: Tensor, classes: Tensor) -> Tensor:
        backbone, effects = self._model.backbone, self._level.effects
        fired, flipped = (pack(bits.to(torch.uint8).cpu().numpy()) for bits in (events, classes))
        flips = flipped ^ effects.flips(fired, [0] * len(fired))
        replies = list(map(self._reply, effects.of_shots(fired, flips)))
        targets = pad_sequence(replies, True, _IGNORED).to(events.device)
        context = backbone.context_of(events, logits)
        hidden = backbone.write(logits, context, targets[:, :-1].clamp(min=0))
        said = self._model.lm_head(hidden).flatten(0, 1)
        return cross_entropy(said, targets.flatten(), reduction="sum")

    def _others(self, index: int, shard: int) -> tuple[int, list[int]]:
        """How many of a shard's shots are recorded, and which witnesses it holds."""
        run, size = self._run, self._sizes[shard]
        recorded = int(np.ceil(size * _RECORDED_SHARE)) * run.on_recorded(index)
        turns = rehearsed(len(run.witnesses.events), index * SHARDS + shard, size)
        return recorded, turns[: size - recorded]

    def _shard(self, index: int, shard: int) -> _Shard:
        run, size = self._run, self._sizes[shard]
        (pool, place), (recorded, turns) = divmod(index, self._per_pool), self._others(index, shard)
        if self._pools.get(shard, [None])[0] != pool:
            self._pools[shard] = pool, self._draw_pool(pool, shard)
        rows = slice(place * size + recorded + len(turns), (place + 1) * size)
        events, classes = self._unpacked(Recorded(*(bits[turns] for bits in run.witnesses)))
        if recorded and run.recorded:
            random = np.random.default_rng(run.seed_for("recorded", index, shard))
            noise = self._simulator.noise(recorded, _ADDED_NOISE, random)
            shots = self._unpacked(run.recorded.batch(recorded, random))
            events = np.concatenate([events, shots[0] ^ noise[0]])
            classes = np.concatenate([classes, shots[1] ^ noise[1]])
        simulated = Simulated(*(bits[rows] for bits in self._pools[shard][1]))
        return _Shard(simulated, events, classes, 1 - self._progress(index))

    def _draw_pool(self, pool: int, shard: int) -> Simulated:
        random = np.random.default_rng(self._run.seed_for("training", pool, shard))
        scale = self._simulator.scale_at(self._progress(pool * self._per_pool))
        shots = self._simulator.close_calls(self._per_pool * self._sizes[shard], scale, random)
        if self._teacher:
            events = pack(shots.events)
            shots.classes[:, -1] = classes_of(self._level, events, self._teacher.predict(events))
        return shots

    def _progress(self, index: int) -> float:
        """Of the simulated steps. A model that was trained before goes on from their end."""
        recipe = self._run.recipe
        batches = recipe.steps * recipe.accumulate
        return index / batches if recipe.is_new and index < batches else 1

    def _unpacked(self, shots: Recorded) -> tuple[_Bits, _Bits]:
        return unpack(shots.events, self._level.num_detectors), classes_of(self._level, *shots)

    def _tensor(self, bits: _Bits) -> Tensor:
        return torch.from_numpy(bits).to(self._model.device, torch.float32)


class ShardedTrainer(SFTTrainer):
    """Small matrices gain little from torch's threads, which also wait badly on busy cores."""

    lessons: RecurrentLessons
    threads: ThreadPoolExecutor

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        index, weights = int(inputs["batch"]), list(model.parameters())

        def differentiate(shard: int) -> tuple[Tensor, ...]:
            loss = self.lessons.loss(index, shard) / self.args.gradient_accumulation_steps
            return loss.detach(), *torch.autograd.grad(loss, weights, materialize_grads=True)

        model.train()
        self.lessons.count(index)
        parts = zip(*self.threads.map(differentiate, self.lessons.shards), strict=True)
        loss, *gradients = (sum(others, first) for first, *others in parts)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.contiguous() if weight.grad is None else weight.grad + gradient
        return torch.as_tensor(loss)
