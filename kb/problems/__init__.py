"""A home's recurring problems: `kb top`."""
