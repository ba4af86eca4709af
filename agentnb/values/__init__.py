"""Values on their way in and out: packed, encoded, compared and described. Both sides use this package."""
