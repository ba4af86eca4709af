"""Sets one run up: what is asked, granted and already stored, and the parts that the loop is handed."""
