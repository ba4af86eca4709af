"""Tables that are a plan until they are collected: those of polars, DuckDB, Spark and Ibis."""
