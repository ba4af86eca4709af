"""A goal becomes steps, each an ordinary run. `loop.py` is the outer loop."""
