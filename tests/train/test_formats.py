"""What release 0.2.0 stored opens whole. Never write these files anew."""

import shutil
from pathlib import Path

import pytest

pytest.importorskip("trl")

import torch
from safetensors.torch import load_file

from qecwitness.gym import load_level
from qecwitness.gym.bits import from_ints
from qecwitness.policy import load_policy
from qecwitness.train import train

FORMATS = Path(__file__).parents[1] / "formats"
LEVEL = "d=3,rounds=1,p=0.004"
ANSWERS = {0: "none", 1: "6:X", 2: "0:X", 4: "7:X", 8: "2:X", 3: "3:X", 6: "4:X", 96: "4:X"}


@pytest.mark.parametrize("folder", ["policy-1", "run-1/checkpoint-180"])
def test_a_released_policy_answers_as_it_did(folder):
    answers = load_policy(FORMATS / folder).answer(load_level(LEVEL), from_ints(list(ANSWERS), 8))
    assert answers == list(ANSWERS.values())


def test_a_released_run_resumes_to_the_released_policy(tmp_path, capsys):
    out = shutil.copytree(FORMATS / "run-1", tmp_path / "run")
    train("sft", LEVEL, out, steps=200, width=32, layers=1, batch_size=32, eval_episodes=8)
    assert "Resuming from step 180." in capsys.readouterr().err
    resumed, released = (load_file(f / "model.safetensors") for f in (out, FORMATS / "policy-1"))
    # Stim's seeded shots and the rounding differ between processors.
    torch.testing.assert_close(resumed, released, atol=0.02, rtol=0)
