"""The values of an interpreted program."""
