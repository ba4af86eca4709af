"""What to make of a pass: doubts from tracing, drift, damage and the score, and how two results differ."""
