"""Testing a repair program: its contract, its `q`, concolic search and mutation."""
