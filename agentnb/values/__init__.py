"""Describing, encoding and decoding data. The kernel and the sandbox both use this package."""
