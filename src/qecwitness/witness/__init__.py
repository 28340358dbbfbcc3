"""The witness file format, and replay."""
