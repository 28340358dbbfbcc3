"""Takes a run from its last checkpoint, or from the start, to a finished policy."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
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
from qecwitness.train.stopping import HeldOutStop


def fit(
    run: TrainingRun, threads: ThreadPoolExecutor, wandb_run: Any, began: tuple[float, float]
) -> None:
    recipe, checkpoint = run.recipe, prune_checkpoints(run.out)
    earlier = read_progress(checkpoint) if checkpoint else RunProgress()
    if checkpoint:
        with loading(str(checkpoint)):
            safety.check_checkpoint(checkpoint)
        run.schedule.starts = earlier.starts
        complain(f"Resuming from step {earlier.step}.")
    log, step = RunLog(run.out, earlier.step, wandb_run), 0
    monitor = Monitor(run, log, earlier, began)
    if not checkpoint and recipe.total_steps:
        monitor.evaluate(0)
    if recipe.total_steps:
        trainer = _trainer(run, threads, log, checkpoint)
        trainer.add_callback(monitor)  # last, since it marks a checkpoint as complete
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        # The last figures are those of the policy as it is loaded, without mixed precision.
        trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
        step = trainer.state.global_step
    monitor.evaluate(step)
    plots.draw(run.out)
    write_progress(run.out, monitor.progress(step))
    run.save(run.out)


def _trainer(
    run: TrainingRun, threads: ThreadPoolExecutor, log: RunLog, checkpoint: Path | None
) -> Any:
    weights = run.language_model.model.parameters()
    trained = [(weight, weight.data) for weight in weights if weight.requires_grad]
    # Each of TRL's trainers takes seconds to import. GRPO's loads its KL reference.
    with train_extra(), safety.no_fetched_code():
        if run.recipe.stage == "sft":
            from qecwitness.train.sft import sft_trainer

            trainer, loss_on = sft_trainer(run, threads)
            if run.recorded:
                trainer.add_callback(HeldOutStop(run, log, loss_on, checkpoint))
        else:
            from qecwitness.train.grpo import grpo_trainer

            trainer = grpo_trainer(run)
    # On a 4-bit base TRL rounds the adapter to bfloat16, in which a small step changes nothing.
    for weight, exact in trained:
        weight.data = exact.to(weight.device)
    optimizer = trainer.create_optimizer()
    trainer.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda i: run.rate_at(i))
    trainer.remove_callback(PrinterCallback)
    # TRL would replace README.md at every checkpoint, with text about chatting.
    trainer.create_model_card = lambda **_: None
    # No callback surrounds the trainer's own reads and writes.
    trainer._save_checkpoint = writing(run.out)(trainer._save_checkpoint)
    for method in ("_load_from_checkpoint", "_load_optimizer_and_scheduler", "_load_rng_state"):
        setattr(trainer, method, loading(str(checkpoint))(getattr(trainer, method)))
    return trainer
