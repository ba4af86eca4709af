"""How the notebook has set its libraries up. The kernel reads it, and each job puts it back."""
