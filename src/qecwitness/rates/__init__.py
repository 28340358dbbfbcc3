"""Logical error rates too rare to sample, what they are made of, and how decoders compare."""
