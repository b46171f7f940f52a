"""A project's files: finding, reading and importing them."""
