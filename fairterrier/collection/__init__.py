"""Corpora, topics, qrels and run files."""
