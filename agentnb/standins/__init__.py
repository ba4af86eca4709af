"""The caller's side of stand-ins. The kernel and the judge both use it, and neither loads a pickle."""
