"""Measurements of speed and memory, and of what the plugin catches: `python -m benchmarks`."""
