"""`agentnb fix`: a repository's files, the edits that a model may make, and the patch that results."""
