"""Where to start, and which paths to follow."""
