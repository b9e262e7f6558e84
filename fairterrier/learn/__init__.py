"""Stages that are fitted on training topics."""
