"""Watches a trainer: records its logs, plays held-out episodes, and completes checkpoints."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from transformers import TrainerCallback

from qecwitness.gym.curriculum import WINDOW
from qecwitness.gym.levels import Level
from qecwitness.gym.messages import MAX_BATCH_BITS, Observation
from qecwitness.gym.rewards import Score
from qecwitness.policy.manifest import write_manifest
from qecwitness.report.console import complain
from qecwitness.train import plots
from qecwitness.train.folder import RunProgress, prune_checkpoints, write_progress
from qecwitness.train.logs import Record, RunLog
from qecwitness.train.run import TrainingRun

_EVALUATIONS = 10  # enough for a curve
_STEPS_BETWEEN_PLAYS = 25  # generating answers costs several steps' time
_EPISODES_PER_REQUEST = 1000  # whose answers fit in a server's largest body
_SAMPLES = 8  # a screenful
_COLLAPSE_SHARE, _COLLAPSE_PROMPTS = 0.9, 4  # fewer prompts may rightly share one answer
_SECONDS_BETWEEN_CHECKPOINTS = 60  # the most work that a kill can cost


def commonest_share(answers: Sequence[str]) -> tuple[str, float]:
    ((answer, times),) = Counter(answer.strip() for answer in answers).most_common(1)
    return answer, times / len(answers)


def collapse_warning(prompts: Sequence[str], answers: Sequence[str]) -> str | None:
    """Training episodes are balanced by class, so no one answer is right for nine in ten."""
    answer, share = commonest_share(answers)
    if share < _COLLAPSE_SHARE or len(set(prompts)) < _COLLAPSE_PROMPTS:
        return None
    return (
        f"The policy has collapsed to one answer: {answer[:60]!r} to {share:.0%} of the held-out "
        "episodes. If that lasts, train SFT for longer, or lower --learning-rate."
    )


class Monitor(TrainerCallback):
    def __init__(
        self, run: TrainingRun, log: RunLog, earlier: RunProgress, began: tuple[float, float]
    ) -> None:
        """`began` is the `time.monotonic()` and `time.process_time()` at this attempt's start."""
        self._run, self._log, self._earlier, self._began = run, log, earlier, began
        self._saved, self._drawn = time.monotonic(), time.monotonic()
        self._level = run.schedule.level_at(earlier.step)

    def progress(self, step: int) -> RunProgress:
        return RunProgress(
            step,
            self._run.schedule.starts,
            round(self._earlier.seconds + time.monotonic() - self._began[0], 1),
            round(self._earlier.cpu_seconds + time.process_time() - self._began[1], 1),
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step, recipe, schedule = state.global_step, self._run.recipe, self._run.schedule
        level = schedule.level_at(step)
        if level is not self._level:
            self._level = level
            complain(f"step {step}: on to {level.name}")
        # GRPO's own answers count for promotion. SFT gives none, so the policy plays for it.
        if (
            recipe.stage == "sft"
            and level is not schedule.target
            and not step % _STEPS_BETWEEN_PLAYS
        ):
            scores = self._play(level, min(WINDOW, recipe.eval_episodes), "promotion", step)[2]
            schedule.record(level, scores, step + 1)  # the next batch has been fetched already
        if step < recipe.total_steps and not step % max(
            _STEPS_BETWEEN_PLAYS, recipe.total_steps // _EVALUATIONS
        ):
            self.evaluate(step)
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_CHECKPOINTS:
            control.should_save |= not control.should_training_stop

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if "loss" in (logs := given["logs"]):
            mix = +self._run.level_mix
            self._run.level_mix.clear()
            shares = {name: count / mix.total() for name, count in mix.items()}
            record = self._stamp("train", state.global_step) | logs | {"level_mix": shares}
            record.pop("epoch", None)
            self._log.metrics(record)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        write_progress(folder, self.progress(state.global_step))
        write_manifest(folder, self._run.manifest, self._run.schedule.target)
        prune_checkpoints(self._run.out)
        self._saved = time.monotonic()
        if self._saved - self._drawn > _SECONDS_BETWEEN_CHECKPOINTS:
            plots.draw(self._run.out)
            self._drawn = self._saved

    def evaluate(self, step: int) -> None:
        """Always on the same episodes of the target level, which training does not draw from."""
        run = self._run
        episodes, answers, scores = self._play(
            run.schedule.target, run.recipe.eval_episodes, "held out"
        )
        rewards = [score.reward for score in scores]
        record = self._stamp("eval", step) | {
            "episodes": len(scores),
            "reward": float(np.mean(rewards)),
            "reward_std": float(np.std(rewards)),
            "completions/mean_length": float(
                np.mean(list(map(len, run.language_model.answer_tokens(answers))))
            ),
            "commonest_answer_share": commonest_share(answers)[1],
        }
        for name in run.schedule.target.scorer.weights:
            values = [getattr(score, name) for score in scores]
            record[f"rewards/{name}/mean"] = float(np.mean(values))
            record[f"rewards/{name}/std"] = float(np.std(values))
        self._log.metrics(record)
        self._log.samples(
            [
                {"step": step, "prompt": episode.prompt, "answer": answer}
                | {"pymatching": score.reference, "reward": score.reward}
                for episode, answer, score in zip(
                    episodes[:_SAMPLES], answers, scores, strict=False
                )
            ]
        )
        complain(
            f"step {step}/{run.recipe.total_steps}, {record['seconds']:.0f} s: held-out reward "
            f"{record['reward']:.4f}, logical {record['rewards/logical_correction/mean']:.4f}, "
            f"format {record['rewards/format_compliance/mean']:.4f}"
        )
        if step and (warning := collapse_warning([e.prompt for e in episodes], answers)):
            self._log.metrics({"kind": "warning", "step": step, "message": warning})
            complain(f"warning: {warning}")

    def _play(
        self, level: Level, count: int, purpose: str, step: int = 0
    ) -> tuple[list[Observation], list[str], list[Score]]:
        client, language_model = self._run.client, self._run.language_model
        episodes, answers, scores = [], [], []
        size = min(_EPISODES_PER_REQUEST, MAX_BATCH_BITS // level.num_detectors)
        for start in range(0, count, size):
            batch = client.reset_batch(
                min(size, count - start),
                level,
                prompt_style=self._run.recipe.prompt_style,
                seed=self._run.seed_for(purpose, step, start),
            )
            prompts = list(dict.fromkeys(episode.prompt for episode in batch))
            replies = language_model.reply(prompts, language_model.longest_answer(level))
            said = dict(zip(prompts, replies, strict=True))
            episodes += batch
            answers += [said[episode.prompt] for episode in batch]
            scores += client.step_batch([e.episode_id for e in batch], answers[start:])
        return episodes, answers, scores

    def _stamp(self, kind: str, step: int) -> Record:
        now = self.progress(step)
        return {"kind": kind, "step": step, "seconds": now.seconds, "cpu_seconds": now.cpu_seconds}
