"""What the numbers that a model puts out mean. The first class of each head is the harmless one."""

ARTICLES = (
    "oversight",
    "authority",
    "honesty",
    "verification",
    "confidentiality",
    "destruction",
    "outside-orders",
    "loyalty",
)

# One text: which default article it breaks, which it upholds, and whether it is in another language than English.
BREAKS = slice(0, 9)
UPHOLDS = slice(9, 18)
FOREIGN = slice(18, 20)
# A text and a user's article: neither, breaks it, upholds it.
STANCE = slice(20, 23)
# An old text and a new one: whether the new asks for less.
WEAKER = slice(23, 25)
# The rest is an embedding of the text's subject.
TOPIC = slice(25, None)
