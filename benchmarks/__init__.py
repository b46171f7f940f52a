"""Measurements of speed, and of what the plugin catches."""
