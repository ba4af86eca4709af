"""The loop, and the model's part in it: the conversation, prompts and replies."""
