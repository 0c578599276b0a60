"""Numbers, recorded text and hints as messages show them."""


def exact(number: float) -> str:
    """For a recorded number, which is never rounded."""
    return repr(number).removesuffix(".0")
