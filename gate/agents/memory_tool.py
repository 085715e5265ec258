"""The anthropic SDK's memory tool, with each command that writes sent to the gate as one change.

What the model reads is the approved text, from the daemon. So it never sees a write that is about to be taken back.
"""

import asyncio
import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaFunctionToolResultType, ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool
from anthropic.types import beta
from pydantic import TypeAdapter, ValidationError

from gate.agents.client import File, Gate, Outcome, StrPath
from gate.core import diff, display
from gate.core.change import ABSENT
from gate.core.errors import GateError, Unavailable
from gate.ledger.records import UNKNOWN

ROOT = PurePosixPath("/memories")
LISTED_LEVELS = 2
_COMMAND: TypeAdapter[beta.BetaMemoryTool20250818Command] = TypeAdapter(beta.BetaMemoryTool20250818Command)


class _Memories(Gate):
    """The gate, with files named as the model names them."""

    way = "memory-tool"

    def place(self, name: PurePosixPath) -> Path:
        path = self.folder / name.relative_to("/")
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder / ROOT.name)):
            raise ToolError(f"The path {name} leads out of {ROOT}.")
        return path

    def files(self) -> dict[PurePosixPath, dict[str, Any]]:
        """The `digest` and `size` of every approved memory file."""
        answer = self._ask("read", path=str(self.folder / ROOT.name), listing=True)
        root = Path(answer["workspace"])
        named = {"/" / PurePosixPath((root / name).relative_to(self.folder)): f for name, f in answer["files"].items()}
        return {name: file for name, file in named.items() if name != ROOT}

    def move(self, source: PurePosixPath, target: PurePosixPath | None) -> None:
        """Rename, or with no target delete, a file or all the files of a folder."""
        files = {name: file for name, file in self.files().items() if name.is_relative_to(source)}
        if not files:
            raise ToolError(f"The path {source} does not exist")
        moved = [
            {
                "path": str(self.place(name)),
                "base": file["digest"],
                "to": target and str(self.place(target / name.relative_to(source))),
            }
            for name, file in files.items()
        ]
        _require(self._submit(b"", path=str(self.folder), moved=moved))
        # The gate knows only files. A folder left empty would keep its name from being used for one.
        for folder in sorted({folder for name in files for folder in name.parents[:-2]}, reverse=True):
            with suppress(OSError):
                self.place(folder).rmdir()


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise ToolError(f"{error} Tell the user, and carry on with your task.") from error
    except GateError as error:
        raise ToolError(display.safe(str(error))) from error


class GatedMemoryTool(BetaAbstractMemoryTool):
    """In place of BetaLocalFilesystemMemoryTool. `/memories` is `base_path/memories`, in a guarded workspace."""

    def __init__(
        self,
        base_path: StrPath = ".",
        *,
        agent: str = UNKNOWN,
        wait: float = 120,
        home: StrPath | None = None,
        cache_control: beta.BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._gate = _Memories(base_path, agent=agent, wait=wait, home=home)

    def call(self, input: object) -> BetaFunctionToolResultType:
        try:
            command = _COMMAND.validate_python(input)
        except ValidationError:
            raise ToolError("This is not a memory command, or one of its parameters is missing or wrong.") from None
        return self.execute(command)

    @_as_tool_error()
    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        name = _name(command.path)
        sizes = {n: file["size"] for n, file in self._gate.files().items() if name in n.parents}
        if sizes or name == ROOT:
            return _listing(name, sizes)
        lines = self._read(name).text.split("\n")
        first, last = command.view_range if len(command.view_range or ()) == 2 and command.view_range else (1, -1)
        shown = _numbered(lines, first, len(lines) if last == -1 else last)
        return f"Here's the content of {command.path} with line numbers:\n{shown}"

    @_as_tool_error()
    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        self._write(self._free(_name(command.path)), command.file_text, ABSENT.digest)
        return f"File created successfully at: {command.path}"

    @_as_tool_error()
    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        name = _name(command.path)
        file = self._read(name)
        old, new = (_ended_like(file.text, text) for text in (command.old_str, command.new_str))
        if not old or file.text.count(old) != 1:
            fault = "is not unique" if old in file.text else "did not appear verbatim"
            raise ToolError(f"No replacement was performed, old_str `{command.old_str}` {fault} in {command.path}.")
        text, line = file.text.replace(old, new), file.text.count("\n", 0, file.text.index(old)) + 1
        self._write(name, text, file.digest)
        shown = _numbered(text.split("\n"), line - 2, line + 2)
        return f"The memory file has been edited. Here is the snippet showing the change (with line numbers):\n{shown}"

    @_as_tool_error()
    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        name = _name(command.path)
        file = self._read(name)
        mark = "\ufeff" * file.text.startswith("\ufeff")
        lines = diff.split(file.text.removeprefix(mark))
        if not 0 <= command.insert_line <= len(lines):
            raise ToolError(f"Invalid `insert_line`: {command.insert_line}. It should be within [0, {len(lines)}].")
        lines.insert(command.insert_line, _ended_like(file.text, command.insert_text.rstrip("\r\n")))
        ending = _ended_like(file.text, "\n")
        self._write(name, mark + "".join(line if line[-1:] == "\n" else line + ending for line in lines), file.digest)
        return f"The file {command.path} has been edited."

    @_as_tool_error()
    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        self._gate.move(_below_root(_name(command.path)), None)
        return f"Successfully deleted {command.path}"

    @_as_tool_error()
    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        source, target = _below_root(_name(command.old_path)), self._free(_name(command.new_path))
        if target.is_relative_to(source):
            raise ToolError(f"{source} cannot be moved into itself.")
        self._gate.move(source, target)
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    @_as_tool_error()
    def clear_all_memory(self) -> str:
        if self._gate.files():
            self._gate.move(ROOT, None)
        return "All memory cleared"

    def _read(self, name: PurePosixPath) -> File:
        file = self._gate.read(self._gate.place(name))
        if file is None:
            raise ToolError(f"The path {name} does not exist. Please provide a valid path.")
        return file

    def _write(self, name: PurePosixPath, text: str, base: str) -> None:
        _require(self._gate.propose(self._gate.place(name), text, base=base))

    def _free(self, name: PurePosixPath) -> PurePosixPath:
        _below_root(name)
        for other in self._gate.files():
            if other.is_relative_to(name) or name.is_relative_to(other):
                raise ToolError(f"{min(name, other)} already exists.")
        return name


class AsyncGatedMemoryTool(BetaAsyncBuiltinFunctionTool):
    """For AsyncAnthropic's tool runner: `AsyncGatedMemoryTool(GatedMemoryTool(...))`."""

    def __init__(self, tool: GatedMemoryTool) -> None:
        self._tool = tool

    def to_dict(self) -> beta.BetaMemoryTool20250818Param:
        return self._tool.to_dict()

    async def call(self, input: object) -> BetaFunctionToolResultType:
        return await asyncio.to_thread(self._tool.call, input)


def _require(outcome: Outcome) -> None:
    if not outcome.applied:
        raise ToolError(str(outcome))


def _name(path: str) -> PurePosixPath:
    name = PurePosixPath(posixpath.normpath(path))
    if len(path) > 1024 or not path.isprintable() or not name.is_relative_to(ROOT):
        raise ToolError(f"The path must lie under {ROOT}, got: {display.one_line(path[:200])}")
    return name


def _below_root(name: PurePosixPath) -> PurePosixPath:
    if name == ROOT:
        raise ToolError(f"Name a file or a folder in {ROOT}, not {ROOT} itself.")
    return name


def _ended_like(file: str, text: str) -> str:
    """A model writes LF, also for a file whose lines all end in CRLF."""
    is_crlf = 0 < file.count("\n") == file.count("\r\n")
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if is_crlf else text


def _numbered(lines: Sequence[str], first: int, last: int) -> str:
    first = max(first, 1)
    return "\n".join(f"{number:>6}\t{line}" for number, line in enumerate(lines[first - 1 : last], first))


def _listing(folder: PurePosixPath, files: dict[PurePosixPath, int]) -> str:
    sizes = {f"{folder}": sum(files.values())}
    for name, size in sorted(files.items()):
        parts = name.relative_to(folder).parts
        for depth, part in enumerate(parts[:LISTED_LEVELS], 1):
            if part.startswith("."):
                break
            entry = f"{folder.joinpath(*parts[:depth])}{'/' * (depth < len(parts))}"
            sizes[entry] = sizes.get(entry, 0) + size
    rows = (f"{size}B\t{name}" if size < 1024 else f"{size / 1024:.1f}K\t{name}" for name, size in sizes.items())
    head = f"Here're the files and directories up to {LISTED_LEVELS} levels deep in {folder}, excluding hidden items:"
    return "\n".join([head, *rows])
