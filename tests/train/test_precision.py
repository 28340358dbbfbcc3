"""What mixed precision on a GPU relies on, as far as a CPU can show it."""

import json
import shutil

import pytest
from models import ROOT

pytest.importorskip("trl")

import torch
from trl import GRPOTrainer, SFTTrainer

from qecwitness.errors import InputError
from qecwitness.train import launch, run, train
from qecwitness.train.muon import Muon


def test_muon_skips_an_overflow_and_takes_unscaled_steps():
    def stepped(scaler, factors):
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 4)
        muon = Muon(model, [model.weight], torch.float32, 0.01, (0.05, 0.05))
        for factor in factors:
            scaler.scale(
                model(torch.randn(3, 4, generator=torch.manual_seed(1))).square().sum() * factor
            ).backward()
            scaler.step(muon)
            scaler.update()
            model.zero_grad()
        return model.state_dict(), muon.state[model.weight]["momentum"]

    plain = stepped(torch.amp.GradScaler("cpu", enabled=False), [1, 1])
    torch.testing.assert_close(stepped(torch.amp.GradScaler("cpu"), [1, torch.inf, 1]), plain)


@pytest.mark.parametrize(("stage", "trainer"), [("sft", SFTTrainer), ("grpo", GRPOTrainer)])
def test_an_adapter_on_a_4_bit_base_keeps_full_precision_under_bfloat16(
    tmp_path, chat_model, monkeypatch, stage, trainer
):
    options, seen = run.TrainingRun.trainer_options, []
    monkeypatch.setattr(run.TrainingRun, "trainer_options", lambda s: options(s) | {"bf16": True})
    monkeypatch.setattr(trainer, "train", lambda self, **_: seen.extend(self.model.parameters()))
    common = {"load_in_4bit": True, "prompt_style": "compact", "eval_episodes": 1}
    train(stage, "L1_warmup", tmp_path, model=chat_model, **common)
    adapter = [weight for weight in seen if weight.requires_grad]
    assert {weight.dtype for weight in adapter} == {torch.float32}
    assert any(not torch.equal(weight, weight.bfloat16().float()) for weight in adapter)


def test_a_resumed_run_passes_the_checks_of_a_new_one(tmp_path, monkeypatch):
    out = shutil.copytree(ROOT / "tests/formats/run-1", tmp_path / "run")
    file, guarded = out / "checkpoint-180/config.json", []
    quantized = {"quantization_config": {"quant_method": "mxfp4"}}
    file.write_text(json.dumps(json.loads(file.read_text()) | quantized))
    monkeypatch.setattr(launch, "import_bitsandbytes", lambda: guarded.append(True))
    options = {"steps": 200, "width": 32, "layers": 1, "batch_size": 32, "eval_episodes": 8}
    with pytest.raises(InputError, match="not by bitsandbytes"):
        train("sft", "d=3,rounds=1,p=0.004", out, **options)
    assert guarded
