"""SFT and GRPO on the decoding environment. Importing this package does not import torch."""

from qecwitness.train.launch import Outcome, train

__all__ = ["Outcome", "train"]
