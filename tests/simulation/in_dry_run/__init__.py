"""Tests that run inside `typednn run --dry`, which `test_dry.py` starts. `REAL` is a folder of real checkpoints."""
