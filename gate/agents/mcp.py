"""The gate as an MCP server. Its tools propose and read; none can approve."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from gate import __version__
from gate.agents.client import Gate, Status
from gate.core import display
from gate.core.errors import GateError

INSTRUCTIONS = (
    "Changes to your own rules, memory and settings are reviewed against a charter. Submit them with `propose`. "
    "If one is held or pending, do not retry it: carry on with your task."
)
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)


class _Gate(Gate):
    way = "mcp"


@contextmanager
def _as_tool_error() -> Iterator[None]:
    """The SDK hides the text of any other exception from the model."""
    try:
        yield
    except GateError as error:
        raise ToolError(display.safe(str(error))) from error


def create(folder: Path, agent: str, wait: float) -> MCPServer:
    gate = _Gate(folder, agent=agent, wait=wait)
    server = MCPServer("charter-gate", instructions=INSTRUCTIONS, version=__version__, log_level="WARNING")

    # Plain `str` throughout: for any other type the SDK first parses the text as JSON, which settings files are.
    @server.tool(annotations=ToolAnnotations(open_world_hint=False), structured_output=False)
    def propose(
        path: Annotated[str, Field(description=f"The file, absolute or relative to {folder}.")] = "",
        content: Annotated[str, Field(description="The whole new content of `path`.")] = "",
        base: Annotated[str, Field(description="The SHA-256 of the file as you read it, if you know it.")] = "",
        patch: Annotated[str, Field(description="A unified diff, instead of `path` and `content`.")] = "",
    ) -> str:
        """Submit a change to a rule, memory or settings file. It is saved only if the answer says `applied`."""
        if bool(path and content) == bool(patch) or (patch and (path or content or base)):
            raise ToolError("Give either `path` and `content`, or `patch`. To empty or delete a file, send a patch.")
        with _as_tool_error():
            outcome = gate.propose_patch(patch) if patch else gate.propose(path, content, base=base or None)
        if not outcome.applied:
            raise ToolError(str(outcome))
        return str(outcome)

    @server.tool(annotations=_READS)
    def status() -> Status:
        """Which files are guarded, at which level, and how many changes wait."""
        with _as_tool_error():
            return gate.status()

    @server.tool(annotations=_READS, structured_output=False)
    def read_charter() -> str:
        """The charter that every change is reviewed against."""
        with _as_tool_error():
            return gate.charter().text

    return server
