"""Typing rules as pure functions on small values. They know nothing of mypy, so tests can hold them to torch."""
