"""The kernel's side of the sandbox."""
