"""GRPO with plain reward functions: python reward_functions.py MODEL OUT [LEVEL] [EPISODES]"""

import sys

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from qecwitness.gym import DecodingTask


def train(model, out, level="L2_target", episodes=1024, **options):
    task = DecodingTask(level)
    rows = Dataset.from_list(task.rows(int(episodes)))
    options = {"num_train_epochs": 2, "max_completion_length": 48, "bf16": False} | options
    config = GRPOConfig(out, reward_weights=task.reward_weights, **options)
    trainer = GRPOTrainer(model, task.reward_funcs, config, rows)
    trainer.train()
    trainer.save_model()
    return trainer


if __name__ == "__main__":
    train(*sys.argv[1:])
