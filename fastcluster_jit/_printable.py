"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """With escapes for the control characters that would steer a terminal or break an SVG."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
