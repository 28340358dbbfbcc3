"""Strategies, objectives, solving, coverage, shrinking and distance."""
