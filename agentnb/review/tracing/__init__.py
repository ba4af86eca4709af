"""Watch what code does to tables while it runs, in the sandbox or in the kernel."""
