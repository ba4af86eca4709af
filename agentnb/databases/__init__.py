"""Live databases. Generated code asks, and the kernel checks each statement and runs it."""
