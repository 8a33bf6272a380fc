"""Commands and their tables."""
