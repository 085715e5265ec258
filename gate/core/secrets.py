"""Finding credentials in text, so that they can be held, and masked wherever text is shown or sent."""

import re
from collections.abc import Iterator
from functools import cache

_START = r"(?<![A-Za-z0-9])"
_GAP = r"(?:[\s>]|\\[rn])"
# `password: x`, `"token": "x"`, `**Secret:** x`, `KEY=x` and "the password is x".
_IS = r"[\"'`*]{0,3}(?: {0,3}(?::=|=>|[:=：])| is:? | ?[是为は])[ \t\"'`*]{0,6}+"
_VALUE = r"[^\s\"'`*,;()\[\]\x80-\U0010ffff]"

# For each kind: lower-case words of which the text must hold one, and the pattern.
# Each pattern is linear: a repeat is bounded, or nothing after it can fail.
_KINDS = {
    "private key": (
        "private",
        rf"-----BEGIN [A-Z0-9 ]{{0,30}}PRIVATE KEY(?: BLOCK)?-----(?:{_GAP}|[+-]){{1,40}}+"
        rf"(?:[A-Z][\w-]{{1,20}}: [^\n\\]{{1,120}}+{_GAP}{{1,40}}+){{0,4}}+"
        rf"(?P<key>[A-Za-z0-9+/=]{{20,}}+(?:{_GAP}{{1,40}}+[A-Za-z0-9+/=]++)*+)",
    ),
    "age key": ("age-secret", r"AGE-SECRET-KEY-1[A-Z0-9]{50,}"),
    "model API key": ("sk- gsk_ xai- pplx-", rf"{_START}(?P<slug>(?:sk-|gsk_|xai-|pplx-)[\w-]{{20,}})"),
    "GitHub token": ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"),
    "GitLab token": ("glpat-", r"glpat-[\w-]{20,}"),
    "AWS key": ("akia asia", rf"{_START}(?:AKIA|ASIA)[A-Z0-9]{{16}}\b"),
    "Google key": ("aiza ya29. gocspx-", rf"{_START}(?:AIza[\w-]{{35,}}|ya29\.[\w.-]{{30,}}|GOCSPX-[\w-]{{20,}})"),
    "Slack token": ("xox xapp-", r"(?:xox[abeprs]|xapp)-[0-9][A-Za-z0-9-]{14,}"),
    "webhook": ("hooks", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<hook>[\w/-]{30,})"),
    "Stripe key": ("k_live_ k_test_ whsec_", rf"{_START}(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{{16,}}"),
    "service token": (
        "npm_ pypi- hf_ dckr_pat_ dop_v1_ shpat_ lin_api_ ntn_ sbp_",
        rf"{_START}(?:(?:npm|hf|dop_v1|shpat|lin_api|ntn|sbp)_[A-Za-z0-9]{{30,}}"
        rf"|pypi-Ag[\w-]{{48,}}|dckr_pat_[\w-]{{20,}})",
    ),
    "SendGrid key": ("sg.", rf"{_START}SG\.[\w-]{{20,64}}\.[\w-]{{30,}}"),
    "Telegram token": (":aa", r"(?<![0-9])[0-9]{8,10}:AA[\w-]{33,}"),
    "JSON web token": ("eyj", r"(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{16,}"),
    "password in a URL": ("://", r"://[^\s:/@]{0,64}+:(?P<url>[^\s/]{4,128})@(?!localhost\b|127\.0\.0\.1\b)"),
    "bearer token": ("bearer basic", r"(?i:\bbearer|authorization: basic) (?P<named>[\w.~+/-]{20,}=*)"),
    "password": (
        "pass pwd 密码 パスワード",
        rf"(?i:passw(?:or)?d|passphrase|_pass|_pwd|密码|パスワード){_IS}(?P<password>{_VALUE}{{6,}})",
    ),
    "secret": (
        "secret token key 密钥 令牌",
        rf"(?i:secret|token|(?:api|access|private|secret|signing|encryption|master)[_ -]?key|key(?==)|密钥|令牌)"
        rf"{_IS}(?P<named>{_VALUE}{{10,}})",
    ),
}
_PLACEHOLDER = re.compile(
    r"(?i)^(?:[<{%]|\$(?:[({]|[a-z_]+$))|\$\{|\{\{|your|xxxx|\*\*\*|\.\.\.|…|placeholder|changeme|redacted|dummy"
    r"|^\[?masked|^(?:pass(?:word|wd)?|secret|token|test|postgres|example)$"
    r"|^(?:os|process|env|config|settings|secrets|self)\.|^\w+://"
)
# What a reader is to fill in, as in `v2:<token>`.
_SLOT = re.compile(r"<[A-Za-z_-]{3,}+>")
# Terms that mix letters and digits without being random.
_TERMS = re.compile(
    r"(?i)(?<![a-z0-9])(?:base(?:32|64)|sha\d{1,3}|oauth2|auth0|utf8|1password|k8s|s3|ec2|v\d{1,2}|[hre]s256|ed25519"
    r"|x509|md5|2fa|e2e|aes\d{3}|argon2(?:id)?|pbkdf2|\d{1,3}(?:[smhdk]|min|bit|char|byte)s?)(?![a-z0-9])"
)
_MIXED = re.compile(r"[A-Za-z][!@#$%^&]?[0-9]|[0-9][A-Za-z]|[A-Za-z][!#$%^][A-Za-z]|[a-z][A-Z]{2}[a-z][A-Z]")
_NAME_OR_PATH = re.compile(r"\$?[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)++\.?|(?:~|\.{0,2})/[a-z._][\w./-]*+")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


_CLUES = [(clue, kind) for kind, (clues, _) in _KINDS.items() for clue in clues.split()]


def find(text: str) -> Iterator[tuple[str, int, int]]:
    """Each credential as (kind, start, end). Two may overlap."""
    lowered = text.lower()
    for kind in dict.fromkeys([kind for clue, kind in _CLUES if clue in lowered]):
        for match in _compiled(_KINDS[kind][1]).finditer(text):
            if _is_credential(match):
                yield kind, *match.span(match.lastgroup or 0)


def _is_credential(match: re.Match[str]) -> bool:
    group = match.lastgroup
    value = match[group or 0]
    if group == "key":
        return True
    # Only the start is read, since a long random value can spell a placeholder's word by chance.
    if _PLACEHOLDER.search(value[:40]):
        return False
    if group == "slug":
        return bool(re.search(r"[A-Za-z0-9]{16}", value)) or (value != value.lower() and _looks_random(value))
    if group in ("named", "password"):
        is_call = match.string[match.end() : match.end() + 1] in ("(", "[") and re.fullmatch(r"[a-z_][\w.]*", value)
        return not is_call and _looks_random(value)
    return True


def _looks_random(value: str) -> bool:
    """Letters mixed with digits or signs, as no word, path, date or variable name has them."""
    value = _SLOT.sub("", value)
    if _NAME_OR_PATH.fullmatch(value) or len(set(value)) < 5:
        return False
    return bool(_MIXED.search(_TERMS.sub("", value)))


def mask(text: str) -> str:
    """`text` with each credential replaced by a marker. Line numbers stay as they were."""
    pieces, at = [], 0
    for kind, start, end in sorted(find(text), key=lambda found: found[1]):
        if end > at:
            start = max(start, at)
            pieces += [text[at:start], "\n".join(f"[masked {kind}]" for _ in text[start:end].split("\n"))]
            at = end
    return "".join([*pieces, text[at:]])
