"""LoRA on a chat model, which goes the way that the large ones do."""

import pytest

pytest.importorskip("trl")

import torch
from safetensors.torch import load_file

from qecwitness.errors import InputError
from qecwitness.gym import Sampler, load_level
from qecwitness.gym.rewards import Scorer
from qecwitness.policy import load_policy
from qecwitness.train import train
from qecwitness.train.logs import read_records
from qecwitness.train.packing import Example, padded
from qecwitness.train.recipes import resolve
from qecwitness.train.run import open_model


@pytest.mark.parametrize("four_bit", [False, True])
def test_lora_sft_then_grpo(tmp_path, chat_model, quick_level, four_bit):
    common = {"batch_size": 4, "eval_episodes": 2, "learning_rate": 0.02}
    first = {"model": chat_model, "load_in_4bit": four_bit, "prompt_style": "compact"}
    sft = train("sft", quick_level, tmp_path / "sft", steps=12, **first, **common).folder
    losses = [record["loss"] for record in read_records(sft / "metrics.jsonl") if "loss" in record]
    assert losses[-1] < losses[0] - 0.3
    grpo = train("grpo", quick_level, tmp_path / "grpo", model=sft, steps=2, **common)

    before, after = (load_file(f / "adapter_model.safetensors") for f in (sft, grpo.folder))
    assert before.keys() == after.keys()
    assert not (grpo.folder / "model.safetensors").exists()
    policy = load_policy(grpo.folder)
    assert getattr(policy.language_model.model, "is_loaded_in_4bit", False) == four_bit
    samples = read_records(grpo.folder / "samples.jsonl")[-2:]
    limit = policy.language_model.longest_answer(policy.level)
    said = policy.language_model.reply([sample["prompt"] for sample in samples], limit)
    assert said == [sample["answer"] for sample in samples]


@pytest.mark.parametrize("stage", ["sft", "grpo"])
def test_a_resumed_adapter_is_that_of_its_checkpoint(
    tmp_path, chat_model, quick_level, stage, monkeypatch
):
    # This model writes no frames, and with no reward GRPO would change nothing.
    score = Scorer.score
    monkeypatch.setattr(
        Scorer, "score", lambda s, text, *rest: score(s, f"{len(text) % 9}:X", *rest)
    )
    common = {"batch_size": 4, "eval_episodes": 1, "learning_rate": 0.02, "prompt_style": "compact"}
    start = train(
        "sft", quick_level, tmp_path / "start", model=chat_model, steps=15, **common
    ).folder
    out = train(stage, quick_level, tmp_path / "out", model=start, steps=3, **common).folder
    finished, first = (load_file(f / "adapter_model.safetensors") for f in (out, start))
    assert any(not torch.equal(finished[name], first[name]) for name in first)
    # As if killed between the last checkpoint and the final save.
    (out / "policy.json").unlink()
    (out / "adapter_model.safetensors").unlink()
    train(stage, quick_level, out, model=start, steps=3, **common)
    torch.testing.assert_close(load_file(out / "adapter_model.safetensors"), finished)


def test_answering_does_not_change_the_gradients_of_a_4_bit_model(chat_model):
    level = load_level("L1_warmup")
    recipe = resolve("sft", level, None, {"model": str(chat_model), "load_in_4bit": True}, {})
    language_model = open_model(recipe, None, [level])[1]
    batch = padded([Example([5, 6, 7], [8, 9, 0])], 0)
    adapters = [
        weight for weight in language_model.model.train().parameters() if weight.requires_grad
    ]
    before = torch.autograd.grad(language_model.model(**batch).loss, adapters)
    language_model.reply(["L1 ="], 2)
    torch.testing.assert_close(
        torch.autograd.grad(language_model.model(**batch).loss, adapters), before
    )


def test_a_pretrained_model_gets_the_geometry_in_its_chat_template(tmp_path, chat_model):
    train("sft", "L1_warmup", tmp_path, model=chat_model, steps=0, eval_episodes=1)
    policy = load_policy(tmp_path)
    assert policy.manifest.prompt_style == "geometry"
    (prompt,) = policy.level.prompts(Sampler(policy.level, seed=0).take(1).events)
    (tokens,) = policy.language_model.prompt_tokens([prompt])
    assert policy.language_model.tokenizer.decode(tokens) == f"<|turn|>{prompt}<|end|><|turn|>"


def test_a_folder_without_a_model_is_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="Cannot load"):
        train("sft", "L1_warmup", tmp_path / "out", model=tmp_path / "empty")
    assert not (tmp_path / "out").exists()
