"""What runs inside the sandbox. The kernel imports only `jobs` and `frames` from here."""
