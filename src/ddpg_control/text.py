"""Safe display of user-supplied text."""


def escape_controls(text: str) -> str:
    """`text` with its control characters escaped, so that a terminal does not interpret them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
