"""Loading a policy or resuming from a checkpoint runs no code that its files name."""

import json
import os
import shutil
from pathlib import Path

import pytest

pytest.importorskip("trl")

import torch
from safetensors.torch import load_file
from transformers import modeling_utils
from transformers.integrations import hub_kernels
from transformers.utils import is_kernels_available

from qecwitness.errors import InputError
from qecwitness.gym.bits import from_ints
from qecwitness.policy import load_policy
from qecwitness.train import train

FORMATS = Path(__file__).parents[1] / "formats"
KERNEL = "kernels-community/example"
PLANTED = {"AutoConfig": "planted.A", "AutoModelForCausalLM": "planted.A"}
MEGATRON = {"megatron_config": {"any": 1}, "megatron_core": "planted"}


@pytest.fixture(autouse=True)
def nothing_runs(tmp_path, monkeypatch):
    """Stands in for the Hub and the terminal, and plants a module that leaves a mark."""
    reached = []

    def fetch(*arguments, **_):
        reached.append(arguments)
        raise OSError("no Hub here")

    monkeypatch.setattr(hub_kernels, "get_kernel_hub", fetch, raising=is_kernels_available())
    monkeypatch.setattr(modeling_utils, "kernelize", fetch)
    monkeypatch.setattr("builtins.input", fetch)
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    assert reached == []
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def policy(tmp_path):
    folder = shutil.copytree(FORMATS / "policy-1", tmp_path / "policy")
    shutil.copy(tmp_path / "planted.py", folder)
    return folder


@pytest.fixture(scope="module")
def adapter_run(tmp_path_factory, chat_model):
    options = {"model": chat_model, "steps": 1, "eval_episodes": 1, "prompt_style": "compact"}
    return train("sft", "L1_warmup", tmp_path_factory.mktemp("adapter"), **options).folder, options


def edit(file, changes):
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | changes))


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("policy.json", {"attention": KERNEL}, "never fetched"),
        ("policy.json", {"attention": f"paged|{KERNEL}@main:run"}, "never fetched"),
        ("config.json", {"attn_implementation": KERNEL}, "never fetched"),
        ("config.json", {"text_config": {"_attn_implementation": {"": KERNEL}}}, "never fetched"),
        ("config.json", {"experts_implementation": "sonicmoe"}, "could run code"),
        ("config.json", {"quantization_config": {"quant_method": "eetq"}}, "could run code"),
        ("config.json", {"transformers_weights": "adapter_model.bin"}, "could run code"),
        ("config.json", {"model_type": "planted", "auto_map": PLANTED}, "custom code"),
        ("model.safetensors.index.json", {"weight_map": {"w": "w.bin"}}, "could run code"),
        ("adapter_config.json", {"peft_type": "LORA", **MEGATRON}, "could run code"),
        ("tokenizer_config.json", {"tokenizer_class": "AutoModelForCausalLM"}, "could run code"),
        ("tokenizer_config.json", {"chat_template": "{{ ''.__class__.__mro__ }}"}, "unsafe"),
    ],
)
def test_a_setting_that_names_code_is_refused(policy, file, changes, cause):
    edit(policy / file, changes)
    with pytest.raises(InputError, match=cause):
        load_policy(policy)


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("policy.json", {"attention": "flash_attention_2"}),
        ("config.json", {"auto_map": PLANTED}),
        ("tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["planted.A", None]}}),
        ("generation_config.json", {"dola_layers": "high", "cache_implementation": "quantized"}),
    ],
)
def test_a_policy_that_can_do_without_the_code_answers_as_before(policy, file, changes):
    edit(policy / file, changes)
    loaded = load_policy(policy)
    assert loaded.answer(loaded.level, from_ints([0, 1], 8)) == ["none", "6:X"]


def test_pickled_weights_are_not_read(policy):
    torch.save(load_file(policy / "model.safetensors"), policy / "pytorch_model.bin")
    (policy / "model.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors"):
        load_policy(policy)


@pytest.mark.parametrize("attention", [KERNEL, "flash_attention_2"])
@pytest.mark.parametrize("pretrained", [False, True])
def test_training_fetches_no_attention(tmp_path, chat_model, attention, pretrained):
    model = chat_model if pretrained else None
    with pytest.raises(InputError, match=r"(?i)attention"):
        train("sft", "L1_warmup", tmp_path / "out", model=model, attention=attention, steps=0)


def test_grpos_reference_model_fetches_no_kernels(tmp_path, policy):
    options = {"model": policy, "steps": 1, "batch_size": 8, "eval_episodes": 1}
    assert train("grpo", policy / "circuit.stim", tmp_path / "out", **options).held_out["step"] == 1


@pytest.mark.parametrize("changes", [MEGATRON, {"peft_type": "XLORA"}])
def test_only_a_plain_adapter_is_loaded(tmp_path, adapter_run, changes):
    folder = shutil.copytree(adapter_run[0], tmp_path / "copy")
    edit(folder / "adapter_config.json", changes)
    with pytest.raises(InputError, match="plain LoRA"):
        load_policy(folder)


def test_an_adapters_base_is_checked_too(tmp_path, adapter_run, chat_model):
    folder = shutil.copytree(adapter_run[0], tmp_path / "copy")
    base = shutil.copytree(chat_model, tmp_path / "base")
    edit(base / "config.json", {"attn_implementation": KERNEL})
    edit(folder / "policy.json", {"base": str(base)})
    with pytest.raises(InputError, match="never fetched"):
        load_policy(folder)


def test_a_checkpoint_brings_no_other_adapter(tmp_path, adapter_run):
    out = shutil.copytree(adapter_run[0], tmp_path / "copy")
    (out / "policy.json").unlink()
    extra = shutil.copytree(adapter_run[0] / "checkpoint-1", out / "checkpoint-1" / "extra")
    edit(extra / "adapter_config.json", MEGATRON)
    with pytest.raises(InputError, match="plain LoRA"):
        train("sft", "L1_warmup", out, **adapter_run[1])


@pytest.mark.parametrize("file", ["optimizer.pt", "scheduler.pt", "rng_state.pth"])
def test_a_checkpoints_pickles_run_nothing(tmp_path, file):
    class Marks:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    out = shutil.copytree(FORMATS / "run-1", tmp_path / "run")
    torch.save(Marks(), out / "checkpoint-180" / file)
    options = {"steps": 200, "width": 32, "layers": 1, "batch_size": 32, "eval_episodes": 8}
    with pytest.raises(InputError, match="Cannot load"):
        train("sft", "d=3,rounds=1,p=0.004", out, **options)
