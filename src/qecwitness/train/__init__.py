"""SFT and GRPO on the decoding environment. Importing this package does not import torch."""

from qecwitness.train.launch import TrainingResult, train

__all__ = ["TrainingResult", "train"]
