"""Pure functions on text. Threads and queries pass through the same ones."""

VERSION = "3"  # of what is made of a thread's text; an index records it
