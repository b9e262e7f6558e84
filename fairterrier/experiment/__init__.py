"""Declarations, the track's tasks, and running them."""
