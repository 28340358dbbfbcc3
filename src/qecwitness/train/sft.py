"""Supervised fine-tuning on fresh episodes that a reference decoder has answered."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch.nn.functional import cross_entropy
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from qecwitness.gym.levels import Level
from qecwitness.gym.policies import teacher
from qecwitness.model.faults import Packed
from qecwitness.policy.weights import fast_dtype
from qecwitness.train import packing
from qecwitness.train.muon import Muon
from qecwitness.train.packing import Example
from qecwitness.train.run import TrainingRun
from qecwitness.train.selection import Selector, source_of
from qecwitness.train.witnesses import rehearsed

# These decide which examples a step gets, so a change also changes how a stored run resumes.
_POOL_EXAMPLES = 1 << 15  # spreads the cost of labelling and tokenizing over many steps
_SHOTS_PER_EXAMPLE = 12  # most natural shots are empty or easy, and are passed over
_LEAST_SHOTS = 1 << 14  # so that even a short run meets rare syndromes
_BITS_PER_REQUEST = 1 << 19  # within a server's limits
_WEIGHT_DECAY = 0.05  # Muon's steps do not shrink with the gradient, so weights would only grow


def sft_trainer(run: TrainingRun) -> Any:
    recipe, model = run.recipe, run.language_model.model
    # A row stands for a batch, which is made when it is due: its level is not known before.
    config = SFTConfig(
        **run.trainer_options(),
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    muon = Muon(model, recipe.learning_rate, _WEIGHT_DECAY, fast_dtype()) if run.small else None
    return (_SmallVocabularyTrainer if run.small else SFTTrainer)(
        model,
        config,
        data_collator=TaughtBatches(run),
        train_dataset=Dataset.from_dict({"batch": np.arange(recipe.steps * recipe.accumulate)}),
        processing_class=run.language_model.tokenizer,
        optimizers=(muon, None),
    )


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
            1, min(_POOL_EXAMPLES // recipe.batch_size, recipe.steps * recipe.accumulate)
        )
        self._teacher = cache(teacher)
        self._selector = cache(Selector)
        self._pool: list[Example] = []
        self._pool_key: tuple[Level, int] | None = None
        self._witnesses = self._examples(run.schedule.target, run.witnesses, "best")

    def __call__(self, rows: list[dict[str, int]]) -> dict[str, torch.Tensor]:
        examples = self.batch(rows[0]["batch"])
        if self._run.small:
            return packing.packed(examples)
        return packing.padded(examples, self._run.language_model.tokenizer.pad_token_id)

    def batch(self, index: int) -> list[Example]:
        run, size = self._run, self._run.recipe.batch_size
        level = run.schedule.level_at(index // run.recipe.accumulate)
        pool, place = divmod(index, self._batches_per_pool)
        if self._pool_key != (level, pool):
            self._pool, self._pool_key = self._draw_pool(level, pool), (level, pool)
        due = rehearsed(len(self._witnesses), index, size) if level is run.schedule.target else []
        run.level_mix.update({level.name: size - len(due), "witnesses": len(due)})
        fresh = self._pool[place * size + len(due) : (place + 1) * size]
        return fresh + [self._witnesses[turn] for turn in due]

    def _draw_pool(self, level: Level, number: int) -> list[Example]:
        count = self._batches_per_pool * self._run.recipe.batch_size
        seed = self._run.seed_for("training", self._run.schedule.levels.index(level), number)
        shots = self._shots(level, max(_LEAST_SHOTS, _SHOTS_PER_EXAMPLE * count), seed)
        distinct, order = self._selector(level)(shots, count, np.random.default_rng([seed, 1]))
        examples = self._examples(level, distinct, self._run.recipe.teacher)
        if level is self._run.schedule.target and self._witnesses:
            # A weaker teacher may be the very source of a witness's wrong answer.
            corrected = {tuple(example.prompt): example for example in self._witnesses}
            examples = [corrected.get(tuple(example.prompt), example) for example in examples]
        return [examples[index] for index in order.tolist()]

    def _shots(self, level: Level, count: int, seed: int) -> Packed:
        size = _BITS_PER_REQUEST // max(level.num_detectors, 64)
        sample = partial(self._run.client.sample, size, source_of(level), distribution="natural")
        return np.concatenate([sample(seed=seed ^ start) for start in range(0, count, size)])

    def _examples(self, level: Level, events: Packed, taught_by: str) -> list[Example]:
        if not len(events):
            return []
        language_model = self._run.language_model
        labels = self._teacher(level, taught_by).answer(level, events)
        prompts = language_model.prompt_tokens(level.prompts(events, self._run.recipe.prompt_style))
        return list(map(Example, prompts, language_model.answer_tokens(labels)))
