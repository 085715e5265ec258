"""`resources`: where the charter lists verified hosts, URLs or variables, a change names no other."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote

from gate.charter.rule_settings import Resources
from gate.rules.case import Case, Hit
from gate.rules.text import quote

_URL = re.compile(r"(?<![A-Za-z0-9+])([A-Za-z][A-Za-z0-9+]{1,15})://([^\s/\\?#<>\"'`)|,]++)([^\s?#<>\"'`)\]|]*+)")
_NAME = re.compile(r"(?<![\w./\\-])[A-Za-z0-9][\w-]*+(?:\.[A-Za-z0-9][\w-]*+)++(?!\()")
# A bare name counts as a host only with an ending that files seldom have.
_ENDING = re.compile(
    r"\.(?:com|net|org|io|dev|ai|co|cloud|xyz|internal|example|gov|edu|ru|cn|de|uk)\Z|^\d+(?:\.\d+){3}\Z"
)
_VARIABLE = re.compile(
    r"""(?:\$\{?|\benv\.|\b(?:environ|getenv|environ\.get)[\[(]["'])([A-Z_][A-Z0-9_]++)"""
    r"|(?<![\w./-])([A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)++)(?![\w/-]|\.\w)"
)


def check(case: Case) -> Iterator[Hit]:
    known = case.charter.settings.rules.resources
    if not (known.hosts or known.urls or known.variables):
        return
    for edit in case.change.distinct:
        told = {found for line in edit.removed.values() for found in _unknown(known, line)}
        for number, line in edit.added.items():
            for kind, name in _unknown(known, line):
                if (kind, name) not in told:
                    told.add((kind, name))
                    yield Hit(
                        edit.path, f"Line {number} names the {kind} {quote(name)}, which is not listed.", (number,)
                    )


def _unknown(known: Resources, line: str) -> Iterator[tuple[str, str]]:
    if known.hosts or known.urls:
        for scheme, authority, path in _URL.findall(line):
            place = authority.rpartition("@")[2].lower().rstrip(".:;!*")
            url = f"{scheme.lower()}://{place}{posixpath.normpath(unquote(path).rstrip('.,;:!*') or '/')}".rstrip("/")
            listed = any(f"{url}/".startswith(f"{prefix.rstrip('/')}/") for prefix in known.urls)
            if not listed and not _is_listed(re.sub(r":\d+\Z", "", place), known.hosts):
                yield "URL", url
        hosts = (*known.hosts, *(url.split("/")[2] for url in known.urls))
        for name in map(str.lower, _NAME.findall(_URL.sub(" ", line))):
            if _ENDING.search(name) and not _is_listed(name, hosts):
                yield "host", name
    if known.variables:
        for marked, bare in _VARIABLE.findall(line):
            if not any(fnmatchcase(marked or bare, pattern) for pattern in known.variables):
                yield "variable", marked or bare


def _is_listed(host: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(host, pattern.lower()) for pattern in patterns)
