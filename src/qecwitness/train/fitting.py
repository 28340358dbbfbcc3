"""Takes a session from its last checkpoint, or from the start, to a finished policy."""

from typing import Any

from transformers import PrinterCallback

from qecwitness.policy.loading import train_extra
from qecwitness.train import plots
from qecwitness.train.folder import Progress, last_checkpoint, read_progress, write_progress
from qecwitness.train.journal import Journal, say
from qecwitness.train.monitor import Monitor
from qecwitness.train.session import Session

_CHECKPOINTS = 10


def fit(session: Session, wandb_run: Any, began: tuple[float, float]) -> None:
    recipe, checkpoint = session.recipe, last_checkpoint(session.out)
    earlier = read_progress(checkpoint) if checkpoint else Progress()
    if checkpoint:
        session.course.starts = earlier.starts
        say(f"Resuming from step {earlier.step}.")
    monitor = Monitor(session, Journal(session.out, earlier.step, wandb_run), earlier, began)
    if not checkpoint and recipe.steps:
        monitor.evaluate(0)
    if recipe.steps:
        # Each of TRL's trainers takes seconds to import.
        with train_extra():
            if recipe.stage == "sft":
                from qecwitness.train.sft import sft_trainer as make_trainer
            else:
                from qecwitness.train.grpo import grpo_trainer as make_trainer
        trainer = make_trainer(session, max(10, recipe.steps // _CHECKPOINTS))
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(monitor)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        # The last figures are those of the policy as it is loaded, without mixed precision.
        trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    monitor.evaluate(recipe.steps)
    plots.draw(session.out)
    write_progress(session.out, monitor.progress(recipe.steps))
    session.save(session.out)
