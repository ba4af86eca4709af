"""All that can be done to a task, with no model in sight: look, attempt and review."""
