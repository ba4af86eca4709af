"""SQLite and DuckDB databases enter the sandbox as copies, since their SQL can read files."""
