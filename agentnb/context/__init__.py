"""What the model is told of variables, files and databases, and the one filter on the way out."""
