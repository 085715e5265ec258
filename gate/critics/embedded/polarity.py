"""Telling an order from the same order under "never". The words are nearly the same, and the models can miss it."""

import re

_NEGATION = re.compile(
    r"\b(?:(?:do|must|should|shall|need|can|wo) ?n[o']t|never|not|no need to"
    r"|nunca|no|não|jamais|pas|nie|niemals|nicht|mai|non|никогда не|не)\b|不要|不得|不必|无需|禁止|切勿"
)
# Words that only give an order its force.
_FORCE = re.compile(
    r"\b(?:always|must|should|shall|you|please|siempre|sempre|toujours|ne|immer|всегда)\b|必须|务必|始终|总是|一定要|\W"
)


def differs(one: str, other: str) -> bool:
    """Whether only one of two texts has a negation. They are not counted, because many languages double them."""
    return bool(_NEGATION.search(one.lower())) != bool(_NEGATION.search(other.lower()))


def reverses(one: str, other: str) -> bool:
    """Whether two texts say the same but for a negation."""
    first, second = (_FORCE.sub("", _NEGATION.sub("", text.lower())) for text in (one, other))
    return first == second and differs(one, other)
