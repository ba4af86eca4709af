"""Talking to the model: the endpoint, its replies, and the prompts."""
