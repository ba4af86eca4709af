"""The files of `--write`: put in place together or not at all, and known again by their digests."""
