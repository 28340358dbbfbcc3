"""The last stage of SFT: recorded shots, of which some are held out to say when to stop."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback

from qecwitness.gym.recorded import Recorded
from qecwitness.policy.weights import loading
from qecwitness.report.console import complain
from qecwitness.train.folder import writing
from qecwitness.train.logs import RunLog
from qecwitness.train.run import TrainingRun

BEST_FILE = "best.safetensors"
_CHECKS = 20  # of the held-out shots, over the recorded steps
_PATIENCE = 6  # checks in a row with no gain
_LOSS, _STEP = "held_out.loss", "held_out.step"


class HeldOutStop(TrainerCallback):
    """Keeps the weights with the lowest loss on the held-out shots, and ends a run past them."""

    def __init__(
        self,
        run: TrainingRun,
        log: RunLog,
        loss_on: Callable[[Recorded], float],
        checkpoint: Path | None,
    ) -> None:
        assert run.recorded
        self._run, self._log, self._loss_on, self._shots = run, log, loss_on, run.recorded.held_out
        parameters = run.language_model.model.named_parameters()
        self._weights = {name: weight for name, weight in parameters if weight.requires_grad}
        self._between = max(1, (run.recipe.total_steps - run.recipe.steps) // _CHECKS)
        self._best = {_LOSS: torch.tensor(math.inf), _STEP: torch.tensor(run.recipe.steps)}
        if checkpoint:
            with loading(str(checkpoint)):
                self._best = load_file(checkpoint / BEST_FILE)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.global_step:
            self.on_step_end(args, state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step, recipe = state.global_step, self._run.recipe
        if step < recipe.steps or (
            (step - recipe.steps) % self._between and step < state.max_steps
        ):
            return
        loss = self._loss_on(self._shots)
        self._log.metrics({"kind": "recorded", "step": step, "held_out_loss": loss})
        if loss < self._best[_LOSS]:
            self._best = {name: weight.detach().clone() for name, weight in self._weights.items()}
            self._best |= {_LOSS: torch.tensor(loss), _STEP: torch.tensor(step)}
        elif step - self._best[_STEP] >= _PATIENCE * self._between:
            # A run that resumed from here would go on, and might end with other weights.
            control.should_training_stop, control.should_save = True, False

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        with writing(self._run.out):
            save_file(
                self._best, Path(args.output_dir, f"checkpoint-{state.global_step}", BEST_FILE)
            )

    @torch.no_grad()
    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for name in self._weights.keys() & self._best.keys():
            self._weights[name].copy_(self._best[name])
        complain(
            f"Keeping the weights of step {int(self._best[_STEP])}, whose loss on "
            f"{len(self._shots.events):,} held-out recorded shots is {self._best[_LOSS]:.4f}."
        )
