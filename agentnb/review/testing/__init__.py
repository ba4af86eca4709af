"""Inline tests on real pytest, in the sandbox or in the kernel."""
