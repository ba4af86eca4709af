"""A run as HTML and as text. Pure functions of the record."""
