"""Saved notebooks: reading them, and running them again from the command line."""
