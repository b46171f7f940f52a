"""Weights in and out of any `torch.nn.Module`: as arrays, and as checkpoint files."""
