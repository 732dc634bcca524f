"""From rows to threads."""
