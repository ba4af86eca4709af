"""`agentnb plan` takes a goal to a notebook of checked steps, with no kernel."""
