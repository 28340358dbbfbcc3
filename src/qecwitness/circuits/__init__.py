"""Checking a circuit by itself: its distance, and what is wrong with its detectors and noise."""
