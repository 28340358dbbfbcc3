"""Ways to propose faults that need no view of the subject's code."""
