"""Policies and models that the training tests share. None needs the network."""

import pytest

from qecwitness.train import train


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Torch's threads spin while they wait, which stalls tests that run side by side."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def quick_level():
    """Eight detectors, so that its exact optimum costs nothing."""
    return "d=3,rounds=1,p=0.004"


@pytest.fixture(scope="session")
def tiny():
    return {"width": 32, "layers": 2, "batch_size": 32, "eval_episodes": 64}


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The default recipe at L2, cut short."""
    pytest.importorskip("trl")
    out = tmp_path_factory.mktemp("trained") / "policy"
    return train("sft", "L2_target", out, steps=300, batch_size=96, eval_episodes=400)


@pytest.fixture(scope="session")
def undertrained(tmp_path_factory, quick_level, tiny):
    pytest.importorskip("trl")
    out = tmp_path_factory.mktemp("undertrained") / "policy"
    return train("sft", quick_level, out, steps=25, **tiny)


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    """A folder with a random Llama that has a byte tokenizer and a chat template."""
    pytest.importorskip("trl")
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed

    words = ["<|end|>", "<|turn|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|end|>", bos_token="<|turn|>"
    )
    tokenizer.chat_template = (
        "{% for m in messages %}<|turn|>{{ m.content }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|turn|>{% endif %}"
    )
    set_seed(0)
    config = LlamaConfig(
        vocab_size=len(words),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=1,
        eos_token_id=0,
    )
    folder = tmp_path_factory.mktemp("chat_model")
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
