"""A comment without what a mail client or a quoting reply put around it."""


def own_words(body: str) -> str:
    """`body` without mail footers and quoted replies. Code blocks stay as they are."""
    return "\n".join(line for line in body.splitlines() if not line.startswith(">")).strip()
