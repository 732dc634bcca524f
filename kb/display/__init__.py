"""Text for people: safe to print, quoted, written as a reply, and in their language."""
