"""Whether the tables that a step reads are still like those of its first pass."""
