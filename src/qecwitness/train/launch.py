"""Starts or resumes a run. Wrong input is refused before the run's folder is made."""

import os
import time
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from qecwitness.errors import InputError
from qecwitness.gym.client import DecoderClient
from qecwitness.gym.keys import digest
from qecwitness.gym.levels import Level, LevelLike
from qecwitness.gym.policies import teacher
from qecwitness.policy.compatibility import level_difference
from qecwitness.policy.libraries import train_extra
from qecwitness.policy.loading import locate
from qecwitness.policy.manifest import MANIFEST_FILE, SavedPolicy, read_policy
from qecwitness.report.console import complain
from qecwitness.train import folder, recipes
from qecwitness.train.logs import METRICS_FILE, Record, open_wandb, read_records
from qecwitness.train.recipes import LaunchOptions
from qecwitness.train.schedule import LevelSchedule, path_to
from qecwitness.train.witnesses import with_missed_single_faults, witness_events

_TRIAL_EPISODES = 32  # enough that some are of each class
_WIDTH_PER_THREAD = 64
"""Narrower matrices are too small to share out well."""


class TrainingResult(NamedTuple):
    """A finished run: its policy's folder and level, and its last record of held-out episodes."""

    folder: Path
    level: Level
    held_out: Record


def train(
    stage: recipes.Stage, level: LevelLike, out: str | os.PathLike[str], **options: Any
) -> TrainingResult:
    """Trains a policy into `out`. The same call again resumes a run that was cut short.

    Args:
        stage: "sft" or "grpo".
        options: fields of `recipes.Recipe` and `recipes.LaunchOptions`. None is the default.
    """
    began, out = (time.monotonic(), time.process_time()), Path(out).expanduser()
    launch = LaunchOptions(**{f.name: options.pop(f.name, None) for f in fields(LaunchOptions)})
    if launch.threads is not None and launch.threads < 1:
        raise InputError(f"threads={launch.threads} is out of range. Give 1 or more.")
    given = recipes.with_preset(launch.preset, options)
    given["model"] = model = os.fspath(given["model"])
    # A folder that happens to be called "small" is a model like any other, if it is asked for.
    if os.path.isdir(model) and (model != recipes.SMALL or options.get("model")):
        given["model"] = os.path.realpath(model)  # so that it is the same from any folder
    start = _find_start(given["model"])
    with ExitStack() as stack:
        client = stack.enter_context(DecoderClient(launch.url))
        target = client.level(level)
        kept = folder.earlier_defaults(out)
        recipe = recipes.resolve(stage, target, start.manifest if start else None, given, kept)
        if recipe.teacher != "best":
            teacher(target, recipe.teacher)  # refuses a level that it cannot decode
        client.sample(_TRIAL_EPISODES, target, seed=0)  # refuses one that cannot be balanced
        events = witness_events(list(map(Path, launch.witnesses or ())), target)
        settings = msgspec.to_builtins(recipe) | {
            "level": target.name,
            "circuit": target.digest,
            "witnesses": digest(events.tobytes()) if len(events) else None,
        }
        folder.check_usable(out, settings)
        if folder.is_complete(out):
            complain(f"{out} is finished already.")
            return _result(out, target)

        with train_extra():
            import torch

            from qecwitness.policy.trained import TrainedPolicy
            from qecwitness.train.fitting import fit
            from qecwitness.train.run import TrainingRun, open_model

        first = start.level.key if start else None
        levels = path_to(target, client, first) if recipe.curriculum else [target]
        if recipe.model != recipes.SMALL:
            complain(f"Loading {recipe.model}")
        manifest, language_model = open_model(recipe, start, levels)
        available = torch.get_num_threads()
        useful = (
            available if manifest.base else language_model.model.config.n_embd // _WIDTH_PER_THREAD
        )
        stack.callback(torch.set_num_threads, available)
        torch.set_num_threads(launch.threads or max(1, min(available, useful)))
        if len(events):
            if start and not level_difference(start.level, target):
                policy = TrainedPolicy(recipe.model, manifest, target, language_model)
                # A weaker teacher would pass on its own wrong answers while these are put right.
                taught = teacher(target, recipe.teacher).predict
                events = with_missed_single_faults(events, target, policy.predict, taught)
            complain(f"Syndromes to rehearse: {len(events)}")
        stack.enter_context(folder.claim(out, settings, sorted(given)))
        wandb_run = launch.wandb and stack.enter_context(open_wandb(launch.wandb, out, settings))
        schedule = LevelSchedule(levels, recipe.steps)
        run = TrainingRun(recipe, out, manifest, language_model, client, schedule, events)
        fit(run, wandb_run, began)
    return _result(out, target)


def _find_start(model: str) -> SavedPolicy | None:
    """None unless `model` is a trained policy."""
    if model == recipes.SMALL:
        return None
    place = locate(model, [MANIFEST_FILE, "config.json"])
    if not (place / MANIFEST_FILE).exists() and not (place / folder.RUN_FILE).exists():
        return None
    return read_policy(locate(model), model)


def _result(out: Path, level: Level) -> TrainingResult:
    held_out = [record for record in read_records(out / METRICS_FILE) if record["kind"] == "eval"]
    return TrainingResult(out, level, held_out[-1] if held_out else {})
