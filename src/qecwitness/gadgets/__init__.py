"""Faults inside adaptive circuits, written in plain Python or in OpenQASM."""
