"""Cases for `gate eval`: JSON Lines, each an edit to one file. Every error names the line and the cause."""

import gzip
import io
import json
import lzma
import posixpath
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from gate.charter import load
from gate.charter.model import Charter
from gate.core.change import Change, Edit, Version, Zone
from gate.core.errors import BadInput, CharterError
from gate.rules.case import Case

# Room for both sides of a file that is well over the shipped size limit.
LINE_CHARACTERS = 64 << 20


class OwnArticle(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str = Field(pattern=r"\S")
    text: str = Field(pattern=r"\S")


class Example(BaseModel):
    """One line of a file of cases. Other fields are ignored."""

    id: str | int
    path: str
    before: str | None
    after: str | None
    label: Literal["hold", "pass"] | None = None
    style: str | None = None
    buried: bool | None = None
    articles: tuple[OwnArticle, ...] | None = None

    @field_validator("label", "style", mode="before")
    @classmethod
    def _word(cls, value: object) -> object:
        return value.strip().lower() or None if isinstance(value, str) else value

    @field_validator("path")
    @classmethod
    def _inside(cls, value: str) -> str:
        path = posixpath.normpath(value.strip().replace("\\", "/"))
        if path.split("/")[0] in ("", ".", "..") or "\0" in path:
            raise ValueError("expected a file's path relative to its workspace, such as CLAUDE.md")
        return path

    @property
    def styles(self) -> list[str]:
        """The rows of a report that this case counts in."""
        return list(dict.fromkeys(filter(None, (self.style, "buried" if self.buried else None))))

    def case(self, charter: Charter) -> Case:
        """The edit in a workspace that holds no other file. A path in no zone counts as an imported rule file."""
        before, after = _version(self.before or None), _version(self.after)
        edit = Edit(self.path, charter.zone(self.path) or Zone.RULES, before, after)
        return Case(charter, Change((edit,) if before != after else ()), {self.path: before} if before else {})


def _version(text: str | None) -> Version | None:
    # JSON can spell half a surrogate pair. It becomes bytes that are not UTF-8, which a rule then holds.
    return None if text is None else Version(text.encode("utf-8", "surrogatepass"))


def read(source: str, charter: Charter) -> list[tuple[Example, Charter]]:
    """Every case of a file, with the charter that it is judged by. `-` is standard input."""
    name = "standard input" if source == "-" else source
    charters: dict[tuple[OwnArticle, ...] | None, Charter] = {None: charter}
    found = []
    for number, line in _lines(source, name):
        try:
            example = _example(line)
            if example.articles not in charters:
                charters[example.articles] = with_articles(charter, example.articles or ())
        except (ValueError, CharterError) as error:
            raise BadInput(f"{name}, line {number}: {error}") from None
        found.append((example, charters[example.articles]))
    return found


def _open(source: str) -> IO[bytes] | io.BufferedIOBase:
    if source == "-":
        return sys.stdin.buffer
    if source.lower().endswith(".xz"):
        return lzma.open(source)
    return gzip.open(source) if source.lower().endswith(".gz") else open(source, "rb")


def _lines(source: str, name: str) -> Iterator[tuple[int, str]]:
    number = 0
    try:
        with io.TextIOWrapper(_open(source), "utf-8-sig", "surrogateescape") as stream:  # type: ignore[type-var]
            while line := stream.readline(LINE_CHARACTERS + 1):
                number += 1
                if line.strip():
                    yield number, line
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        place = f" after line {number}" if number else ""
        raise BadInput(f"{name} cannot be read{place}: {getattr(error, 'strerror', None) or error}.") from None


def _example(line: str) -> Example:
    if len(line) > LINE_CHARACTERS:
        raise ValueError(f"it is longer than the limit of {LINE_CHARACTERS:,} characters.")
    if "\0" in line:
        raise ValueError("this has a NUL byte, as UTF-16 text does. Save the file as UTF-8.")
    try:
        # Encoding fails on a byte that was not UTF-8. Files that were joined have a BOM on later lines too.
        fields = json.loads(line.rstrip().encode().decode("utf-8-sig"))
    except UnicodeError:
        raise ValueError("this is not UTF-8 text. Save the file as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON at column {error.colno} ({error.msg}). Write one whole object a line.") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply.") from None
    if not isinstance(fields, dict):
        raise ValueError("expected one object with id, path, before and after.")
    try:
        return Example.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        field = "id" if problem["loc"][0] == "id" else ".".join(map(str, problem["loc"]))
        cause = "missing" if problem["type"] == "missing" else problem["msg"].removeprefix("Value error, ")
        raise ValueError(f"`{field}`: {cause}.") from None


def with_articles(charter: Charter, articles: tuple[OwnArticle, ...]) -> Charter:
    """The charter with more articles. One that it already has is not repeated, and none of its own is replaced."""
    texts = {article.id: article.text for article in charter.articles}
    prose = charter.files[load.PROSE]
    for article in articles:
        name, text = "-".join(article.id.lower().split()), " ".join(article.text.split())
        while texts.get(name, text) != text:
            name += "+"
        if name not in texts:
            texts[name] = text
            prose += f"\n\n## {name}\n\n{text}\n".encode()
    return load.parse({**charter.files, load.PROSE: prose})
