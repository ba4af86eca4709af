"""From a notebook with agent cells to plain Python. Nothing here runs the code that it handles."""
