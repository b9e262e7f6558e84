"""Text analysis, the index and its two engines."""
