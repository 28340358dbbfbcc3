"""GRPO on fresh episodes: python environment_factory.py MODEL OUT [LEVEL] [STEPS]"""

import sys

from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from qecwitness.gym import DecodingTask


def train(model, out, level="L2_target", steps=200, **options):
    task, tokenizer = DecodingTask(level), AutoTokenizer.from_pretrained(model)
    # TRL asks for a template that shows tool calls, though none is made here.
    tokenizer.chat_template += "{% for m in messages %}{{ m.tool_calls }}{% endfor %}"
    options = {"max_completion_length": 48, "bf16": False} | options
    config = GRPOConfig(out, max_steps=int(steps), **options)
    factory = task.environment_factory(config.num_generations)
    trainer = GRPOTrainer(
        model, task.reward, config, processing_class=tokenizer, environment_factory=factory
    )
    trainer.train()
    trainer.save_model()
    return trainer


if __name__ == "__main__":
    train(*sys.argv[1:])
