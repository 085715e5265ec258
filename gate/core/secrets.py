"""Finding credentials in text, so that they can be held, and masked wherever text is shown or sent."""

import re
from collections.abc import Iterator

# Each pattern is linear: every repeat is bounded or ends at a character that it cannot itself match.
_KINDS = {
    "private key": r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[\s>+-]|\\n){1,20}"
    r"(?P<key>[A-Za-z0-9+/=]{20,}+(?:(?:[\s>]|\\n){1,20}+[A-Za-z0-9+/=:,]{2}[A-Za-z0-9+/=:,-]*+)*+)",
    "Anthropic or OpenAI key": r"\bsk-[A-Za-z0-9_-]{20,}",
    "GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{30,})",
    "GitLab token": r"\bglpat-[A-Za-z0-9_-]{20,}",
    "AWS key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "Google key": r"\b(?:AIza[A-Za-z0-9_-]{35}|ya29\.[A-Za-z0-9_-]{30,}|GOCSPX-[A-Za-z0-9_-]{20,})",
    "Slack token": r"\b(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{15,}",
    "webhook": r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<hook>[A-Za-z0-9/_-]{30,})",
    "Stripe key": r"\b(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
    "registry token": r"\b(?:npm_[A-Za-z0-9]{36}|pypi-[A-Za-z0-9_-]{50,}|hf_[A-Za-z0-9]{30,}|dckr_pat_[\w-]{20,})",
    "SendGrid key": r"\bSG\.[A-Za-z0-9_-]{20,64}\.[A-Za-z0-9_-]{30,}",
    "Telegram token": r"(?<![0-9])[0-9]{8,10}:AA[A-Za-z0-9_-]{33}",
    "JSON web token": r"(?<![\w-])eyJ[A-Za-z0-9_-]{10,}+\.eyJ[A-Za-z0-9_-]{10,}+\.[A-Za-z0-9_-]{16,}",
    "password in a URL": r"://[^\s:/@]{1,64}:(?P<url>[^\s/@]{4,128})@(?!localhost|127\.0\.0\.1)",
    "bearer token": r"\b(?:Bearer|Authorization: Basic) (?P<bearer>[A-Za-z0-9._~+/-]{20,}=*)",
    "secret": r"(?i:passw(?:or)?d|passphrase|secret|token|api[_ -]?key|access[_ -]?key|private[_ -]?key)"
    r"[\"'`*]{0,3}(?: {0,3}[:=]| is)[ \"'`*]{1,6}?(?P<named>[^\s\"'`*,;()\[\]]{10,}+)(?![(\[])"
    r"|(?i:passw(?:or)?d|secret|token|key)=(?P<assigned>[^\s\"'`*,;&()\[\]]{10,}+)(?![(\[])",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}
_PLACEHOLDER = re.compile(
    r"(?i)^[$<{%]|\$\{|\{\{|your|xxxx|\*\*\*|\.\.\.|…|placeholder|changeme|redacted|^\[?masked|dummy|"
    r"^(?:pass(?:word|wd)?|secret|token|test|postgres|example)$|^(?:os|process|env|config|settings|secrets|self)\.|://"
)


def find(text: str) -> Iterator[tuple[str, int, int]]:
    """Each credential as (kind, start, end)."""
    for kind, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            group = match.lastgroup or 0
            value = match[group]
            if group != "key" and _PLACEHOLDER.search(value):
                continue
            if group in ("named", "assigned", "bearer") and not _looks_random(value):
                continue
            if value.startswith("sk-") and not any(c.isdigit() or c.isupper() for c in value):
                continue
            yield kind, *match.span(group)


def _looks_random(value: str) -> bool:
    """Letters and digits mixed, as no word, path, date or variable name has them."""
    if not value.isascii() or value.startswith(("/", "~", "./")) or re.fullmatch(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+", value):
        return False
    return len(set(value)) >= 7 and len(re.findall(r"[A-Za-z][0-9]|[0-9][A-Za-z]", value)) >= 1


def mask(text: str) -> str:
    """`text` with each credential replaced by a marker. Line numbers stay as they were."""
    pieces, at = [], 0
    for kind, start, end in sorted(find(text), key=lambda found: found[1]):
        if end > at:
            start = max(start, at)
            pieces += [text[at:start], "\n".join(f"[masked {kind}]" for _ in text[start:end].split("\n"))]
            at = end
    return "".join([*pieces, text[at:]])
