"""A trained language model as a decoder. Importing this package does not import torch."""

from qecwitness.policy.loading import is_policy, load_policy

__all__ = ["is_policy", "load_policy"]
