"""Values on their way into the sandbox, by pickle."""
