"""Takes a run from its last checkpoint, or from the start, to a finished policy."""

from typing import Any

from transformers import PrinterCallback

from qecwitness.policy.loading import train_extra
from qecwitness.train import plots
from qecwitness.train.folder import RunProgress, last_checkpoint, read_progress, write_progress
from qecwitness.train.logs import RunLog, announce
from qecwitness.train.monitor import Monitor
from qecwitness.train.run import TrainingRun

_CHECKPOINTS = 10


def fit(run: TrainingRun, wandb_run: Any, began: tuple[float, float]) -> None:
    recipe, checkpoint = run.recipe, last_checkpoint(run.out)
    earlier = read_progress(checkpoint) if checkpoint else RunProgress()
    if checkpoint:
        run.schedule.starts = earlier.starts
        announce(f"Resuming from step {earlier.step}.")
    monitor = Monitor(run, RunLog(run.out, earlier.step, wandb_run), earlier, began)
    if not checkpoint and recipe.steps:
        monitor.evaluate(0)
    if recipe.steps:
        # Each of TRL's trainers takes seconds to import.
        with train_extra():
            if recipe.stage == "sft":
                from qecwitness.train.sft import sft_trainer as make_trainer
            else:
                from qecwitness.train.grpo import grpo_trainer as make_trainer
        trainer = make_trainer(run, max(10, recipe.steps // _CHECKPOINTS))
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(monitor)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        # The last figures are those of the policy as it is loaded, without mixed precision.
        trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    monitor.evaluate(recipe.steps)
    plots.draw(run.out)
    write_progress(run.out, monitor.progress(recipe.steps))
    run.save(run.out)
