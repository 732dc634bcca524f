"""The shapes that records have in each tracker, table and chat, and how each becomes a thread."""
