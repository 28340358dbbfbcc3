"""Testing a decoder on a circuit or model: its forms, strategies, witnesses and conformance."""
