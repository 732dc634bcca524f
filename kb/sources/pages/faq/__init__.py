"""Pages of questions and answers. HTML and reStructuredText become Markdown, which is then cut at its questions."""
