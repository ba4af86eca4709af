"""Verifiers: each turns an answer into a verdict by running something."""
