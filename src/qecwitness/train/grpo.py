"""GRPO on live episodes. Each completion is scored against the episode of its own prompt."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from datasets import Dataset
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from qecwitness.gym.rewards import Score
from qecwitness.gym.sampling import Shots, score_shots
from qecwitness.policy.language_model import in_chat_template
from qecwitness.train.monitor import commonest_share
from qecwitness.train.run import TrainingRun
from qecwitness.train.witnesses import rehearsed

START_FOLDER = "start"


def grpo_trainer(run: TrainingRun) -> Any:
    recipe, language_model = run.recipe, run.language_model
    weights = run.schedule.target.scorer.weights
    if recipe.beta and not recipe.lora_rank:
        # Without an adapter to switch off, TRL loads the KL reference from the model's path.
        run.save(run.out / START_FOLDER)
        language_model.model.config.name_or_path = str(run.out / START_FOLDER)
    config = GRPOConfig(
        **run.trainer_options(),
        per_device_train_batch_size=recipe.batch_size,
        num_generations=recipe.generations,
        max_completion_length=language_model.longest_answer(run.schedule.target),
        temperature=recipe.temperature,
        beta=recipe.beta,
        reward_weights=list(weights.values()),
        # Scaling each group by its own spread would reward being right often, not by much: the
        # best policy would no longer be the one with the highest expected reward.
        scale_rewards="batch",
        shuffle_dataset=False,
        disable_dropout=True,
    )
    groups = EpisodeGroups(run)
    trainer: Any = GRPOTrainer(
        language_model.model,
        [groups.channel(name) for name in weights],
        config,
        Dataset.from_dict({"group": np.arange(recipe.steps * groups.per_step)}),
        processing_class=language_model.tokenizer,
    )
    for model in filter(None, (language_model.model, trainer.ref_model)):
        backbone = (model.get_base_model() if recipe.lora_rank else model).base_model
        if "position_ids" in inspect.signature(backbone.forward).parameters:
            backbone.register_forward_pre_hook(_skip_padding, with_kwargs=True)
    # Rows are placeholders until they are due, so that episodes are fresh and follow promotions.
    trainer.data_collator = groups.collate
    return trainer


def _skip_padding(_: Any, arguments: Any, named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Counts positions from a prompt's first token, as generation does.

    TRL pads on the left and gives no positions, so a model with learned ones, such as GPT-2, would
    be updated on other inputs than it sampled from.
    """
    if named.get("position_ids") is None and (mask := named.get("attention_mask")) is not None:
        named["position_ids"] = (mask.long().cumsum(-1) - 1).clamp(min=0)
    return arguments, named


class EpisodeGroups:
    """Gives episodes as dataset rows, and scores the completions that come back with those rows."""

    def __init__(self, run: TrainingRun) -> None:
        self._run, recipe, level = run, run.recipe, run.schedule.target
        self.per_step = recipe.batch_size * recipe.accumulate // recipe.generations
        self._current: tuple[int, list[dict[str, Any]]] = -1, []
        self._scored: tuple[object, list[Score]] = None, []
        self._witnesses = Shots(*run.witnesses, level.matched_flips(run.witnesses.events))

    def collate(self, rows: list[dict[str, int]]) -> list[dict[str, Any]]:
        """TRL repeats each row once per generation, and the batch once per accumulated part."""
        step = rows[0]["group"] // self.per_step
        if self._current[0] != step:
            self._current = step, self._episodes(step)
        return [dict(self._current[1][row["group"] % self.per_step]) for row in rows]

    def channel(self, name: str) -> Callable[..., list[Any]]:
        """One of the rewards, as TRL calls it. All of them come from one step of the episode."""

        def reward(completions: list[str], **columns: Any) -> list[float]:
            if self._scored[0] is not completions:
                self._scored = completions, self._score(completions, **columns)
            return [getattr(score, name) for score in self._scored[1]]

        reward.__name__ = name
        return reward

    def _episodes(self, step: int) -> list[dict[str, Any]]:
        run, style = self._run, self._run.recipe.prompt_style
        tokenizer = run.language_model.tokenizer
        level, events = run.schedule.level_at(step), self._witnesses.events
        due = rehearsed(len(events), step, self.per_step) if level is run.schedule.target else []
        run.level_mix.update({level.name: self.per_step - len(due), "witnesses": len(due)})
        episodes = run.client.reset_batch(
            self.per_step, level, prompt_style=style, seed=run.seed_for("training", step)
        )
        prompts = in_chat_template(tokenizer, [episode.prompt for episode in episodes])
        rows: list[dict[str, Any]] = [
            {"prompt": prompt, "episode_id": episode.episode_id, "witness": None, "step": step}
            for prompt, episode in zip(prompts, episodes, strict=True)
        ]
        for row, turn in zip(rows, due, strict=False):
            (prompt,) = in_chat_template(tokenizer, level.prompts(events[turn : turn + 1], style))
            row.update(prompt=prompt, episode_id=None, witness=turn)
        return rows

    def _score(
        self,
        completions: list[str],
        episode_id: list[str | None],
        witness: list[int | None],
        step: list[int],
        log_metric: Callable[[str, float], None],
        **_: Any,
    ) -> list[Score]:
        run, size = self._run, self._run.recipe.generations
        # Witnesses come first in a batch. They are scored here, with the reference's class.
        turns = [turn for turn in witness if turn is not None]
        shots = Shots(*(column[turns] for column in self._witnesses))
        scores = score_shots(run.schedule.target, shots, completions[: len(turns)]) if turns else []
        if ids := [name for name in episode_id if name is not None]:
            played = run.client.step_batch(ids, completions[len(turns) :])
            # The batch of the next step has been fetched already.
            run.schedule.record(run.schedule.level_at(step[0]), played[::size], step[0] + 2)
            scores += played
        rewards = np.reshape([score.reward for score in scores], (-1, size))
        log_metric("group_reward_std", float(rewards.std(axis=1, ddof=1).mean()))
        log_metric("commonest_answer_share", commonest_share(completions)[1])
        return scores
