"""The folder that a simulated program puts first on its children's `PYTHONPATH`. Nothing here imports torch."""
