"""The front door in IPython: the magics, the namespace and the live view."""
