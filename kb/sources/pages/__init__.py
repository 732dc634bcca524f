"""Pages saved as text, Markdown or HTML: one thread each, with the title, speakers and comments that it shows."""

from kb.sources.pages.reading import read_page

__all__ = ["read_page"]
