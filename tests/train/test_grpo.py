"""GRPO: whose episode a completion is scored against, and that the reward rises."""

import re
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("trl")

import torch
from trl import GRPOTrainer

from qecwitness.gym import WEIGHTS, Sampler, load_level, score_shots
from qecwitness.gym.bits import from_ints
from qecwitness.policy import load_policy
from qecwitness.train import train
from qecwitness.train.logs import read_records


@pytest.fixture(scope="module")
def server():
    pytest.importorskip("openenv")
    command = [sys.executable, "-m", "qecwitness", "serve", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            announced = next(line for line in process.stderr if "Serving on" in line)
            yield re.search(r"http://[\d.:]+", announced)[0]
        finally:
            process.terminate()


@pytest.mark.parametrize("remote", [False, True])
def test_each_completion_is_scored_against_the_episode_of_its_own_prompt(
    tmp_path, undertrained, quick_level, monkeypatch, request, remote
):
    """Three channels follow from prompt and completion alone, so they are worked out afresh."""
    seen, calculate = [], GRPOTrainer._calculate_rewards

    def spy(self, inputs, prompts, completions, *rest):
        rewards = calculate(self, inputs, prompts, completions, *rest)
        seen.extend(zip(prompts, completions, rewards.tolist(), strict=True))
        return rewards

    monkeypatch.setattr(GRPOTrainer, "_calculate_rewards", spy)
    options = {"steps": 3, "batch_size": 32, "accumulate": 2, "eval_episodes": 8}
    url = request.getfixturevalue("server") if remote else None
    train("grpo", quick_level, tmp_path, model=undertrained.folder, url=url, **options)

    level = load_level(quick_level)
    every = from_ints(range(1 << level.num_detectors), level.num_detectors)
    index = {prompt: row for row, prompt in enumerate(level.prompts(every, "compact"))}
    matched = level.effects.of_shots(every, level.matched_flips(every))
    channels = np.array([rewards for *_, rewards in seen])
    assert channels.shape == (3 * 64, 5)

    def expected(prompts):
        effects = [matched[index[prompt]] for prompt in prompts]
        scores = map(level.scorer.score, [text for _, text, _ in seen], effects, effects)
        return np.array([list(score.channels.values()) for score in scores])

    prompts = [prompt for prompt, *_ in seen]
    own = expected(prompts)
    np.testing.assert_allclose(channels[:, 1:4], own[:, 1:4], atol=1e-6)
    assert not np.allclose(channels[:, 1:4], expected(np.roll(prompts, 8))[:, 1:4])
    # One hidden outcome serves a whole group: PyMatching was right for all of it, or for none.
    agrees = (channels[:, 0] == own[:, 0]).reshape(-1, 8)
    parsed = (channels[:, 3] > 0).reshape(-1, 8)
    assert all(len(set(row[ok])) <= 1 for row, ok in zip(agrees, parsed, strict=True))
    assert agrees[parsed].mean() > 0.7

    logged = next(r for r in read_records(tmp_path / "metrics.jsonl") if r["kind"] == "train")
    assert logged["reward"] == pytest.approx(channels[:64].mean(axis=0) @ list(WEIGHTS.values()))
    assert {"kl", "group_reward_std", "completions/mean_length", "level_mix"} <= logged.keys()


def test_grpo_raises_the_held_out_reward_by_more_than_its_noise(tmp_path):
    # GRPO needs a start that is sometimes right: from a constant answer it can collapse.
    start, level, _ = train("sft", "L2_target", tmp_path / "sft", steps=25, eval_episodes=8)
    options = {"steps": 50, "batch_size": 128, "eval_episodes": 8}
    improved = train("grpo", level, tmp_path / "grpo", model=start, **options).folder
    shots = Sampler(level, seed=123).take(5000)
    before, after = (
        np.array([s.reward for s in score_shots(level, shots, policy.answer(level, shots.events))])
        for policy in map(load_policy, (start, improved))
    )
    gain = after - before
    sampled = [r["reward"] for r in read_records(improved / "metrics.jsonl") if "loss" in r]
    assert np.mean(sampled[-10:]) > np.mean(sampled[:10]) + 0.03
    assert gain.mean() > 5 * gain.std() / np.sqrt(len(gain)) > 0


def test_padding_does_not_change_what_grpo_learns_from(tmp_path, undertrained, monkeypatch):
    trainers = []
    monkeypatch.setattr(GRPOTrainer, "train", lambda self, **_: trainers.append(self))
    train("grpo", undertrained.level, tmp_path, model=undertrained.folder, eval_episodes=8)
    (trainer,) = trainers
    bare = torch.tensor([[3, 4, 5, 6, 7]])
    padded = torch.tensor([[0, 0, 0, 3, 4, 5, 6, 7]])
    for model in (trainer.model, trainer.ref_model):
        first, second = (
            trainer._get_per_token_logps_and_entropies(model, ids, (ids > 0).long(), 2)[0]
            for ids in (bare, padded)
        )
        torch.testing.assert_close(first, second, atol=0.02, rtol=0)


def test_an_interrupted_run_resumes(tmp_path, undertrained, monkeypatch):
    options = {"model": undertrained.folder, "steps": 14, "batch_size": 32, "eval_episodes": 8}
    whole = train("grpo", undertrained.level, tmp_path / "whole", **options).folder
    step, out = GRPOTrainer.training_step, tmp_path / "interrupted"

    def interrupt(self, *arguments):
        if self.state.global_step == 12:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(GRPOTrainer, "training_step", interrupt)
        train("grpo", undertrained.level, out, **options)
    train("grpo", undertrained.level, out, **options)
    assert (out / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


def test_sft_takes_its_episodes_from_a_server(tmp_path, server, quick_level, tiny):
    outcome = train("sft", quick_level, tmp_path, url=server, steps=60, **tiny)
    assert outcome.held_out["reward"] > read_records(tmp_path / "metrics.jsonl")[0]["reward"] + 0.1
