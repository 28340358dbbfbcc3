"""Starts or resumes a run. Wrong input is refused before the run's folder is made."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from qecwitness.errors import InputError
from qecwitness.gym.client import DecoderClient
from qecwitness.gym.keys import digest
from qecwitness.gym.levels import Level, LevelLike
from qecwitness.gym.recorded import read_recorded
from qecwitness.policy.compatibility import level_difference
from qecwitness.policy.libraries import import_bitsandbytes, train_extra
from qecwitness.policy.loading import is_trained, locate
from qecwitness.policy.manifest import SavedPolicy, read_policy
from qecwitness.report.console import complain
from qecwitness.train import folder, recipes
from qecwitness.train.labels import label_source
from qecwitness.train.logs import METRICS_FILE, Record, open_wandb, read_records
from qecwitness.train.recipes import LaunchOptions
from qecwitness.train.recorded import RecordedSplit
from qecwitness.train.schedule import LevelSchedule, path_to
from qecwitness.train.witnesses import read_witnesses, with_missed_single_faults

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
        shots = read_recorded(target, launch.detectors, launch.observables)
        began_as = start.manifest if start else None
        recipe = recipes.resolve(stage, target, began_as, given, kept, shots is not None)
        pretrained = bool(began_as.base) if began_as else not recipe.is_new
        recorded = shots and RecordedSplit(
            shots, recipe.seed, launch.detectors, pretrained=pretrained
        )
        recurrent = recipe.architecture == "recurrent"
        if recipe.teacher != "best":  # it may refuse the level
            label_source(target, recipe.teacher, slow_learner=not recurrent)
        client.sample(_TRIAL_EPISODES, target, seed=0)  # refuses one that cannot be balanced
        witnesses = read_witnesses(list(map(Path, launch.witnesses or ())), target)
        events = witnesses.events
        settings = msgspec.to_builtins(recipe) | {
            "level": target.name,
            "circuit": target.digest,
            "circuit_file": f"circuit{target.suffix}",
            "recorded": shots and shots.digest,
            "witnesses": digest(events.tobytes()) if len(events) else None,
        }
        folder.check_usable(out, settings)
        if folder.is_complete(out):
            complain(f"{out} is finished already.")
            return _result(out, target)

        import_bitsandbytes()  # first, for a new run and a resumed one alike
        with train_extra():
            import torch

            from qecwitness.policy.trained import TrainedPolicy
            from qecwitness.train.fitting import fit
            from qecwitness.train.run import TrainingRun, open_model

        first = start.level.key if start else None
        levels = path_to(target, client, first) if recipe.curriculum and not recurrent else [target]
        if recipe.model != recipes.SMALL:
            complain(f"Loading {recipe.model}")
        manifest, language_model = open_model(recipe, start, levels, shots)
        available = torch.get_num_threads()
        narrow = manifest.base is None and not recurrent
        useful = language_model.model.config.n_embd // _WIDTH_PER_THREAD if narrow else available
        threads = launch.threads or max(1, min(available, useful))
        shards = min(threads, recipes.SHARDS) if recurrent and stage == "sft" else 1
        stack.callback(torch.set_num_threads, available)
        torch.set_num_threads(threads // shards)
        pool = stack.enter_context(ThreadPoolExecutor(shards))
        if len(events):
            if start and not level_difference(start.level, target):
                suspects: list[Any] = [
                    TrainedPolicy(recipe.model, manifest, target, language_model).predict
                ]
                # A weaker teacher would pass on its own wrong answers while these are put right.
                if teacher := label_source(target, recipe.teacher, slow_learner=not recurrent):
                    suspects.append(teacher.predict)
                witnesses = with_missed_single_faults(witnesses, target, *suspects)
            complain(f"Syndromes to rehearse: {len(witnesses.events)}")
        stack.enter_context(folder.claim(out, settings, sorted(given)))
        wandb_run = launch.wandb and stack.enter_context(open_wandb(launch.wandb, out, settings))
        schedule = LevelSchedule(levels, recipe.steps)
        run = TrainingRun(
            recipe, out, manifest, language_model, client, schedule, witnesses, recorded
        )
        fit(run, pool, wandb_run, began)
    return _result(out, target)


def _find_start(model: str) -> SavedPolicy | None:
    """None unless `model` is a trained policy."""
    if model == recipes.SMALL or not is_trained(model):
        return None
    return read_policy(locate(model), model)


def _result(out: Path, level: Level) -> TrainingResult:
    held_out = [record for record in read_records(out / METRICS_FILE) if record["kind"] == "eval"]
    return TrainingResult(out, level, held_out[-1] if held_out else {})
