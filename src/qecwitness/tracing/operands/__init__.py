"""The operands of comparisons in a run on real values, which no library call can lose."""
