"""Tables that are a plan until they are collected: polars LazyFrames, DuckDB relations, Spark DataFrames."""
