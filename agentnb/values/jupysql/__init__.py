"""JupySQL's connections, and the results of `%sql`."""
