"""Supervised fine-tuning on fresh shots, and then on recorded ones."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch.nn.functional import cross_entropy
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from qecwitness.gym.levels import Level
from qecwitness.gym.recorded import Recorded
from qecwitness.gym.sampling import Sampler
from qecwitness.model.faults import Packed
from qecwitness.policy.weights import fast_dtype
from qecwitness.train import packing
from qecwitness.train.labels import label_source
from qecwitness.train.muon import Muon
from qecwitness.train.packing import Example
from qecwitness.train.recurrent_sft import RecurrentLessons, ShardedTrainer
from qecwitness.train.run import TrainingRun
from qecwitness.train.selection import Selector, source_of
from qecwitness.train.witnesses import rehearsed

# These decide which examples a step gets, so a change also changes how a stored run resumes.
_POOL_EXAMPLES = 1 << 15  # spreads the cost of labelling and tokenizing over many steps
_SHOTS_PER_EXAMPLE = 12  # most natural shots are empty or easy, and are passed over
_LEAST_SHOTS = 1 << 14  # so that even a short run meets rare syndromes
_BITS_PER_REQUEST = 1 << 19  # within a server's limits
_WEIGHT_DECAY = 0.05  # Muon's steps do not shrink with the gradient, so weights would only grow
_READER_DECAY = 0.02


def sft_trainer(
    run: TrainingRun, threads: ThreadPoolExecutor
) -> tuple[Any, Callable[[Recorded], float]]:
    """Also the model's loss on any shots, as it is at the time of the call."""
    recipe, model = run.recipe, run.language_model.model
    # A row stands for a batch, which is made when it is due: its level is not known before.
    config = SFTConfig(
        **run.trainer_options(),
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    rows = Dataset.from_dict({"batch": np.arange(recipe.total_steps * recipe.accumulate)})
    common = {"train_dataset": rows, "processing_class": run.language_model.tokenizer}
    muon = partial(Muon, model, learning_rate=recipe.learning_rate)
    trainer: Any
    if run.recurrent:
        reader, lessons = model.backbone.reader, RecurrentLessons(run)
        hidden = [layer.weight for layer in (*reader.up, *reader.down, reader.carry)]
        optimizer = muon(hidden, torch.float32, decay=(_READER_DECAY, 0), each=threads.map)
        trainer = ShardedTrainer(model, config, _first, **common, optimizers=(optimizer, None))
        trainer.lessons, trainer.threads = lessons, threads
        return trainer, lessons.loss_on
    batches = TaughtBatches(run)
    if not run.small:
        return SFTTrainer(model, config, batches, **common), batches.loss_on
    hidden = [weight for weight in model.transformer.h.parameters() if weight.ndim == 2]
    optimizer = muon(hidden, fast_dtype(), decay=(_WEIGHT_DECAY, _WEIGHT_DECAY))
    trainer = _SmallVocabularyTrainer(
        model, config, batches, **common, optimizers=(optimizer, None)
    )
    return trainer, batches.loss_on


def _first(rows: list[Any]) -> Any:
    return rows[0]


class _SmallVocabularyTrainer(SFTTrainer):
    """The same loss from plain logits. TRL tiles it for 100,000 words, at a third of each step."""

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        targets = inputs.pop("labels").flatten()
        logits = model(**inputs, use_cache=False).logits.flatten(0, 1)
        return cross_entropy(logits, targets, reduction="sum") / num_items_in_batch


class TaughtBatches:
    """Makes each batch from a pool of examples, which is drawn afresh when it is used up."""

    def __init__(self, run: TrainingRun) -> None:
        self._run, recipe = run, run.recipe
        self._batches_per_pool = max(
            1, min(_POOL_EXAMPLES // recipe.batch_size, recipe.total_steps * recipe.accumulate)
        )
        self._teacher = cache(partial(label_source, name=recipe.teacher, slow_learner=True))
        self._selector = cache(Selector)
        self._pool: list[Example] = []
        self._pool_key: tuple[Level, int] | None = None
        self._witnesses = self._examples(run.schedule.target, run.witnesses)

    def __call__(self, rows: list[dict[str, int]]) -> dict[str, torch.Tensor]:
        examples = self.batch(rows[0]["batch"])
        if self._run.small:
            return packing.packed(examples)
        return packing.padded(examples, self._run.language_model.tokenizer.pad_token_id)

    @torch.no_grad()
    def loss_on(self, shots: Recorded) -> float:
        run, size = self._run, self._run.recipe.batch_size
        model, pad = run.language_model.model, run.language_model.tokenizer.pad_token_id
        examples, total = self._examples(run.schedule.target, shots), 0.0
        model.eval()
        for start in range(0, len(examples), size):
            batch = packing.padded(examples[start : start + size], pad)
            tensors = {name: tensor.to(model.device) for name, tensor in batch.items()}
            total += float(model(**tensors, use_cache=False, num_items_in_batch=1).loss)
        return total / len(examples)

    def batch(self, index: int) -> list[Example]:
        run, size = self._run, self._run.recipe.batch_size
        level = run.schedule.level_at(index // run.recipe.accumulate)
        due = rehearsed(len(self._witnesses), index, size) if level is run.schedule.target else []
        if run.recorded and run.on_recorded(index):
            random = np.random.default_rng(run.seed_for("recorded", index))
            source = "recorded"
            fresh = self._examples(level, run.recorded.batch(size - len(due), random))
        else:
            pool, place = divmod(index, self._batches_per_pool)
            if self._pool_key != (level, pool):
                self._pool, self._pool_key = self._draw_pool(level, pool), (level, pool)
            source, fresh = level.name, self._pool[place * size + len(due) : (place + 1) * size]
        run.level_mix.update({source: len(fresh), "witnesses": len(due)})
        return fresh + [self._witnesses[turn] for turn in due]

    def _draw_pool(self, level: Level, number: int) -> list[Example]:
        count = self._batches_per_pool * self._run.recipe.batch_size
        seed = self._run.seed_for("training", self._run.schedule.levels.index(level), number)
        if (teacher := self._teacher(level)) is None:
            return self._examples(level, Recorded(*Sampler(level, seed=seed).take(count)[:2]))
        shots = self._shots(level, max(_LEAST_SHOTS, _SHOTS_PER_EXAMPLE * count), seed)
        distinct, order = self._selector(level)(shots, count, np.random.default_rng([seed, 1]))
        examples = self._examples(level, Recorded(distinct, teacher.predict(distinct)))
        if level is self._run.schedule.target and self._witnesses:
            # A weaker teacher may be the very source of a witness's wrong answer.
            corrected = {tuple(example.prompt): example for example in self._witnesses}
            examples = [corrected.get(tuple(example.prompt), example) for example in examples]
        return [examples[index] for index in order.tolist()]

    def _shots(self, level: Level, count: int, seed: int) -> Packed:
        size = _BITS_PER_REQUEST // max(level.num_detectors, 64)
        sample = partial(self._run.client.sample, size, source_of(level), distribution="natural")
        return np.concatenate([sample(seed=seed ^ start) for start in range(0, count, size)])

    def _examples(self, level: Level, shots: Recorded) -> list[Example]:
        if not len(events := shots.events):
            return []
        language_model, labels = self._run.language_model, level.answers(*shots)
        prompts = language_model.prompt_tokens(level.prompts(events, self._run.recipe.prompt_style))
        return list(map(Example, prompts, language_model.answer_tokens(labels)))
