"""Small helpers for text that is shown to users."""


def printable(text: str) -> str:
    """Keeps users' text on one line, and from driving the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
