"""`agentnb fix`: a repository's files, the edits that a model may make to them, and the patch that results."""
