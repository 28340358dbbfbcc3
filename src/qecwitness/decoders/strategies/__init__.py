"""The strategies that only a decoder needs, and the mix of a default run."""
