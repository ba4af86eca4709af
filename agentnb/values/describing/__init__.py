"""What is told of a value: to the model, to the user, and to next month's run."""
