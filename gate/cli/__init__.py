"""The `gate` command. A command's module is imported only when it is run, so that each starts quickly."""

import io
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from gate import __version__
from gate.core.errors import BadInput, GateError

# For each heading of `gate --help`: command -> (module.function, summary).
COMMANDS = {
    "Guarding": {
        "guard": ("guarding.guard", "Guard a folder; sets the gate up if need be."),
        "init": ("guarding.init", "Set up without starting the daemon, or adopt today's files."),
        "serve": ("guarding.serve", "Run the daemon for the folders guarded so far."),
        "unguard": ("guarding.unguard", "Stop guarding a folder."),
        "status": ("status.status", "Say what is guarded, how, and what waits."),
        "demo": ("demo.demo", "Watch the gate at work in a throwaway folder."),
        "propose": ("propose.propose", "Submit a file or a patch for review."),
    },
    "Agents": {
        "connect": ("connecting.connect", "Add the gate's hooks to an agent."),
        "disconnect": ("connecting.disconnect", "Remove them again."),
        "doctor": ("doctor.doctor", "Prove by a test write and each hook that the gate works."),
        "mcp": ("mcp.mcp", "Serve propose, status and the charter over MCP."),
        "run": ("run.run", "Start an agent that cannot touch the gate."),
        "service": ("service.service", "Keep the daemon running in the background."),
        "pin": ("pin.pin", "Run by the system service: lock folders while its daemon is down."),
        "uninstall": ("uninstall.uninstall", "Leave files and settings as they were; keep the ledger."),
    },
    "Deciding": {
        "queue": ("reading.queue", "List the changes that wait for an operator."),
        "review": ("review.review", "Walk through the queue, one key a decision."),
        "console": ("console.console", "Serve the web console."),
        "show": ("reading.show", "Print a change's diff and reasons."),
        "approve": ("deciding.approve", "Apply a held change."),
        "reject": ("deciding.reject", "Refuse a held change."),
        "edit": ("deciding.edit", "Edit a guarded file as the operator, like visudo."),
        "operate": ("operate.operate", "Run a command, such as git pull, and approve what it writes."),
        "operator": ("operators.operator", "Manage operators and their passphrases."),
        "charter": ("charter.charter", "Show, check, edit and seal the charter."),
    },
    "Auditing": {
        "log": ("log.log", "List and search changes."),
        "blame": ("history.blame", "Say which change wrote each line of a file."),
        "undo": ("history.undo", "Revert one change and keep later ones."),
        "restore": ("history.restore", "Bring a file or workspace back to a point in time."),
        "verify": ("audit.verify", "Check that ledger, stored texts and live files agree."),
        "export": ("export.export", "Write JSON Lines, CSV, or a bundle or proof to check elsewhere."),
        "backup": ("audit.backup", "Copy the ledger, or go back to a copy."),
        "redact": ("audit.redact", "Erase a change's stored text."),
        "drift": ("audit.drift", "Compare files with their last human approval now."),
    },
    "Monitoring": {
        "notify": ("monitoring.notify", "Test the notification channels."),
        "health": ("monitoring.health", "Exit 0 only if nothing is wrong."),
        "metrics": ("monitoring.metrics", "Print or serve Prometheus metrics."),
        "completion": ("monitoring.completion", "Print a shell's completion script."),
    },
    "Many hosts": {
        "fleet": ("fleet.fleet", "One charter, queue and audit trail, on PostgreSQL."),
    },
    "Measuring": {
        "eval": ("evaluate.evaluate", "Dry-run the review over cases or a history."),
        "check": ("check.check", "Review a git branch, with no daemon."),
    },
}
_TARGETS = {name: target for group in COMMANDS.values() for name, (target, _) in group.items()}


class Gate(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_TARGETS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _TARGETS:
            return None
        module, function = _TARGETS[cmd_name].split(".")
        command: click.Command = getattr(import_module(f"gate.cli.{module}"), function)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, group in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, summary) for name, (_, summary) in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except OSError as error:
            names_one_file = error.filename and not error.filename2
            _fail(ctx, BadInput(f"{error.filename}: {error.strerror}." if names_one_file else str(error)))
        except UnicodeEncodeError as error:
            _fail(ctx, BadInput(f"{error.object[:200]} is not UTF-8 text."))
        except GateError as error:
            _fail(ctx, error)


def _fail(ctx: click.Context, error: GateError) -> NoReturn:
    from gate.core.display import safe

    click.echo(f"gate: {safe(str(error))}", err=True)
    ctx.exit(error.exit_code)


@click.group(
    cls=Gate,
    commands=dict.fromkeys(_TARGETS),  # Click takes its "Did you mean" from these names.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="gate")
def gate() -> None:
    """Review an AI agent's edits to its own rules and memory against a charter that it cannot write."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gate(prog_name="gate", color=False if os.environ.get("NO_COLOR") else None)
