"""A stand-in is a proxy for an object that a holder, a process in the sandbox, keeps.

The files here serve both of its callers: the kernel (`notebook/`) and the judge (`guest/`).
"""
