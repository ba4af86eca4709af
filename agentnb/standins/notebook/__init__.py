"""The kernel's side of stand-ins. It never loads a pickle."""
