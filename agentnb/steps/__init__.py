"""A step of a notebook: its stored code, the change that it makes in place, and its plain form."""
