"""The environment in a user's own TRL trainer, and any language model in `eval`."""

import json
import runpy

import pytest
from models import ROOT
from typer.testing import CliRunner

pytest.importorskip("trl")

from qecwitness.cli.main import build_app
from qecwitness.errors import InputError
from qecwitness.gym import DecodingTask
from qecwitness.gym.rewards import Scorer

QUICK = {
    "per_device_train_batch_size": 4,
    "num_generations": 2,
    "max_completion_length": 3,
    "logging_steps": 1,
    "save_strategy": "no",
    "use_cpu": True,
    "report_to": "none",
}


def example(name):
    path = ROOT / "examples" / "rl" / f"{name}.py"
    assert len(path.read_text().splitlines()) < 30
    return runpy.run_path(str(path))["train"]


def test_reward_functions_serve_two_epochs(tmp_path, chat_model, monkeypatch):
    score = Scorer.score  # this model writes no frames
    monkeypatch.setattr(Scorer, "score", lambda self, _, *rest: score(self, "none", *rest))
    trainer = example("reward_functions")(str(chat_model), tmp_path, "L1_warmup", 2, **QUICK)
    first, second, _ = trainer.state.log_history
    assert (second["epoch"], second["rewards/format_compliance/mean"]) == (2, 1)
    assert first["reward"] == pytest.approx(second["reward"])


def test_an_environment_factory_gives_each_group_one_fresh_episode(
    tmp_path, chat_model, monkeypatch
):
    seen, scores = [], DecodingTask.scores

    def spy(self, completions, **columns):
        prompts = [chat[-1]["content"] for chat in columns["prompts"]]
        right = [
            self.level.effects.text(int(e.outcome.split()[1], 16)) for e in columns["environments"]
        ]
        seen.extend(zip(prompts, right, strict=True))
        return scores(self, [[{"content": text}] for text in right], **columns)

    monkeypatch.setattr(DecodingTask, "scores", spy)
    trainer = example("environment_factory")(str(chat_model), tmp_path, "L1_warmup", 4, **QUICK)
    assert seen[::2] == seen[1::2]
    assert len(set(seen)) > 1
    assert all(("no checks" in prompt) == (right == "none") for prompt, right in seen)
    assert min(record["reward"] for record in trainer.state.log_history[:-1]) > 0.69


def test_rows_are_scored_any_number_of_times_and_by_their_own_task():
    task = DecodingTask("L2_target", seed=0)
    outcome = [row["outcome"] for row in task.rows(300)]
    right = [score.truth for score in task.scores([""] * 300, outcome)]
    channels = [function(right, outcome=outcome) for function in task.reward_funcs]
    assert set(channels[0]) == {1}
    sums = [
        sum(map(float.__mul__, task.reward_weights, row)) for row in zip(*channels, strict=True)
    ]
    assert sums == pytest.approx(task.reward(right, outcome=outcome))
    with pytest.raises(InputError, match="not of L1_warmup"):
        DecodingTask("L1_warmup").reward(right, outcome=outcome)
    with pytest.raises(InputError, match="needs its episode"):
        task.reward(right)


def test_eval_takes_a_model_that_was_not_trained_here(chat_model):
    arguments = [f"--policy={chat_model}", "--level=L1_warmup", "--max-tokens=2", "--json"]
    done = CliRunner().invoke(build_app(), ["eval", *arguments], catch_exceptions=False)
    result = json.loads(done.stdout)
    assert (result["episodes"], result["logical_errors"], result["optimum"]) == (1000, 1000, None)
