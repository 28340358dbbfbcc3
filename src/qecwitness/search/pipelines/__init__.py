"""The search of a pipeline: replays on real values, steered by traced runs."""
