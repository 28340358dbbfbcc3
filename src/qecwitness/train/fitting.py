"""Takes a run from its last checkpoint, or from the start, to a finished policy."""

from pathlib import Path
from typing import Any

from transformers import PrinterCallback

from qecwitness.policy import safety
from qecwitness.policy.libraries import train_extra
from qecwitness.policy.weights import loading
from qecwitness.report.console import complain
from qecwitness.train import plots
from qecwitness.train.folder import (
    RunProgress,
    prune_checkpoints,
    read_progress,
    write_progress,
    writing,
)
from qecwitness.train.logs import RunLog
from qecwitness.train.monitor import Monitor
from qecwitness.train.run import TrainingRun


def fit(run: TrainingRun, wandb_run: Any, began: tuple[float, float]) -> None:
    recipe, checkpoint = run.recipe, prune_checkpoints(run.out)
    earlier = read_progress(checkpoint) if checkpoint else RunProgress()
    if checkpoint:
        with loading(str(checkpoint)):
            safety.check_checkpoint(checkpoint)
        run.schedule.starts = earlier.starts
        complain(f"Resuming from step {earlier.step}.")
    monitor = Monitor(run, RunLog(run.out, earlier.step, wandb_run), earlier, began)
    if not checkpoint and recipe.steps:
        monitor.evaluate(0)
    if recipe.steps:
        _train(run, monitor, checkpoint)
    monitor.evaluate(recipe.steps)
    plots.draw(run.out)
    write_progress(run.out, monitor.progress(recipe.steps))
    run.save(run.out)


def _train(run: TrainingRun, monitor: Monitor, checkpoint: Path | None) -> None:
    # Each of TRL's trainers takes seconds to import.
    with train_extra():
        if run.recipe.stage == "sft":
            from qecwitness.train.sft import sft_trainer as make_trainer
        else:
            from qecwitness.train.grpo import grpo_trainer as make_trainer
    with safety.no_fetched_code():  # GRPO loads its KL reference here
        trainer = make_trainer(run)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(monitor)
    # TRL would replace README.md at every checkpoint, with text about chatting.
    trainer.create_model_card = lambda **_: None
    # No callback surrounds the trainer's own reads and writes.
    trainer._save_checkpoint = writing(run.out)(trainer._save_checkpoint)
    for method in ("_load_from_checkpoint", "_load_optimizer_and_scheduler", "_load_rng_state"):
        setattr(trainer, method, loading(str(checkpoint))(getattr(trainer, method)))
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    # The last figures are those of the policy as it is loaded, without mixed precision.
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
