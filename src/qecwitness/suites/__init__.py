"""Whole runs: one target, mutation, conformance and campaigns."""
