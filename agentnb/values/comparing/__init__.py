"""Whether two values are the same: side by side, or by digest."""
