"""What SFT and GRPO share: the model to start from, the environment, and the trainer's settings."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import set_seed
from transformers.utils import logging

from qecwitness.gym.client import DecoderClient
from qecwitness.gym.levels import Level
from qecwitness.gym.recorded import Recorded
from qecwitness.policy.language_model import LanguageModel
from qecwitness.policy.manifest import Manifest, SavedPolicy, write_manifest
from qecwitness.policy.weights import (
    fast_dtype,
    load_model,
    load_saved,
    load_tokenizer,
)
from qecwitness.train import small_model
from qecwitness.train.folder import writing
from qecwitness.train.recipes import SMALL, Recipe
from qecwitness.train.recorded import RecordedSplit
from qecwitness.train.schedule import LevelSchedule

_PURPOSES = ("training", "promotion", "held out", "recorded")
_RECORDED_RATE = 0.05  # of a new model's peak; a trained one has a lower peak already


@dataclass
class TrainingRun:
    """One run.

    Attributes:
        witnesses: labelled syndromes of the target level to rehearse.
        level_mix: episodes of each level that were handed to the trainer since the last record.
    """

    recipe: Recipe
    out: Path
    manifest: Manifest
    language_model: LanguageModel
    client: DecoderClient
    schedule: LevelSchedule
    witnesses: Recorded
    recorded: RecordedSplit | None
    level_mix: Counter[str] = field(default_factory=Counter)

    @property
    def small(self) -> bool:
        return self.manifest.base is None

    @property
    def recurrent(self) -> bool:
        return self.small and self.manifest.architecture == "recurrent"

    def on_recorded(self, batch: int) -> bool:
        return batch >= self.recipe.steps * self.recipe.accumulate

    def seed_for(self, purpose: str, *place: int) -> int:
        """Episodes follow from their place in the run, so a resumed run meets the same ones."""
        entropy = [self.recipe.seed, _PURPOSES.index(purpose), self.recipe.stage == "grpo", *place]
        return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0] >> 1)

    def trainer_options(self) -> dict[str, Any]:
        recipe, on_gpu, dtype = self.recipe, torch.cuda.is_available(), fast_dtype()
        if self.recurrent:  # it counts events in its floats
            dtype = torch.float32
        return {
            "output_dir": str(self.out),
            "seed": recipe.seed,
            "max_steps": recipe.total_steps,
            "gradient_accumulation_steps": recipe.accumulate,
            "learning_rate": recipe.learning_rate,
            "use_cpu": not on_gpu,
            "bf16": dtype == torch.bfloat16 and (on_gpu or not recipe.load_in_4bit),
            "fp16": dtype == torch.float16,
            # It trades time for memory, which only a large model on a GPU is short of.
            "activation_checkpointing": on_gpu and not self.small,
            "logging_steps": max(1, min(recipe.total_steps // 50, 100)),  # enough for a curve
            "save_steps": max(10, recipe.total_steps // 10),  # a save costs several steps' time
            "report_to": "none",
            "disable_tqdm": True,
            "dataloader_pin_memory": False,
            "remove_unused_columns": False,
            "pad_to_multiple_of": None,
        }

    def rate_at(self, step: int) -> float:
        """The share of the peak learning rate. Stored runs resume on it, so it must stay."""
        recipe, steps, peak = self.recipe, self.recipe.steps, 1.0
        if step >= steps and recipe.recorded_steps:
            step, steps = step - steps, recipe.recorded_steps
            peak = _RECORDED_RATE if recipe.is_new else 1
        warmup, decay = min(40, steps // 10), max(1, int(0.7 * steps))
        return peak * (step / warmup if step < warmup else min(1, (steps - step) / decay))

    def save(self, folder: Path) -> None:
        """Makes `folder` a policy. The manifest goes last, and marks it as complete."""
        adapters = {"selected_adapters": ["default"]} if self.manifest.lora_rank else {}
        with writing(folder):
            self.language_model.model.save_pretrained(folder, **adapters)
            self.language_model.tokenizer.save_pretrained(folder)
        write_manifest(folder, self.manifest, self.schedule.target)


def open_model(
    recipe: Recipe, start: SavedPolicy | None, levels: list[Level], recorded: Recorded | None = None
) -> tuple[Manifest, LanguageModel]:
    """`start` is `recipe.model`, if that is a trained policy."""
    set_seed(recipe.seed)
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    manifest = Manifest(
        level=levels[-1].name,
        surface=levels[-1].spec,
        prompt_style=recipe.prompt_style,
        base=start.manifest.base if start else None if recipe.model == SMALL else recipe.model,
        lora_rank=recipe.lora_rank,
        load_in_4bit=bool(recipe.load_in_4bit),
        attention=None if recipe.architecture == "recurrent" else recipe.attention,  # it has none
        architecture=recipe.architecture,
        circuit_file="circuit.stim" if levels[-1].suffix == ".stim" else "circuit.dem",
        recorded=[
            *(start.manifest.recorded if start else []),
            *([recorded.digest] if recorded else []),
        ],
    )
    if start:
        saved = load_saved(start.folder, manifest, trainable=True)
        if manifest.base is None:
            small_model.add_words(saved, levels, recipe.prompt_style)
        return manifest, saved
    if manifest.base is None:
        return manifest, small_model.new_model(recipe, levels)
    tokenizer, model = load_tokenizer(manifest.base), load_model(manifest.base, manifest)
    if rank := manifest.lora_rank:
        lora = LoraConfig(
            task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
        )
        model = get_peft_model(model, lora)
    return manifest, LanguageModel(model, tokenizer)
