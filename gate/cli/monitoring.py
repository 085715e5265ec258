"""`gate notify`, `gate health`, `gate metrics` and `gate completion`."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import click

from gate.cli import output
from gate.cli.status import failing_reviews
from gate.core import display
from gate.core.errors import BadInput, GateError
from gate.daemon import client
from gate.home import Home

if TYPE_CHECKING:
    from prometheus_client import Metric


@click.group()
def notify() -> None:
    """Notifications. Their channels are `notify.urls` in the charter."""


@notify.command()
def test() -> None:
    """Have the daemon send a test message by each channel. Exits 1 if one fails."""
    results = client.ask(Home.find(), "notify")["results"]
    if not results:
        raise BadInput("There is no channel: no desktop, and no other entry in `notify.urls`. See `gate charter edit`.")
    for channel, problem in results.items():
        click.echo(display.one_line(f"{channel}: {problem or 'sent'}"))
    raise SystemExit(any(results.values()))


@click.command()
@output.as_json
def health(as_json: bool) -> None:
    """Exit 0 only if the daemon is guarding, its critic answers, and `gate status` has no warning."""
    try:
        state = client.ask(Home.find(), "status")
        problems = [*state["troubles"], *failing_reviews(state)]
    except GateError as error:
        problems = [str(error)]
    if as_json:
        output.print_json({"healthy": not problems, "problems": problems})
    else:
        click.echo("\n".join(map(display.one_line, problems)) or "Healthy.")
    raise SystemExit(bool(problems))


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Serve them over HTTP instead of printing them once.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to serve on.")
def metrics(port: int | None, host: str) -> None:
    """Print Prometheus metrics. They hold counts only: no path and no text."""
    import prometheus_client

    registry = prometheus_client.CollectorRegistry()
    registry.register(_Collector(Home.find()))
    if port is None:
        click.echo(prometheus_client.generate_latest(registry), nl=False)
    else:
        prometheus_client.start_http_server(port, host, registry)
        threading.Event().wait()


class _Collector:
    def __init__(self, home: Home) -> None:
        self._home = home

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        from gate.core.lifecycle import State
        from gate.ledger import queries, records
        from gate.ledger.reader import Reader

        state = client.call(self._home, "status")
        yield GaugeMetricFamily("gate_up", "Whether the daemon is guarding.", state["running"])
        yield GaugeMetricFamily("gate_warnings", "Warnings in `gate status`.", len(state["troubles"]))
        yield GaugeMetricFamily("gate_guarded_files", "Guarded files.", sum(map(len, state["workspaces"].values())))
        yield GaugeMetricFamily("gate_critic_calls_today", "Requests to paid critics.", state["usage"]["calls"])
        yield CounterMetricFamily("gate_ledger_entries", "Entries in the ledger.", state["entries"])
        changes = GaugeMetricFamily("gate_changes", "Changes by state.", labels=["state"])
        hits = CounterMetricFamily(
            "gate_hits", "Changes that a rule, check or article objected to.", labels=["kind", "id"]
        )
        with closing(Reader(self._home)) as reader:
            for name in State:
                changes.add_metric([name], reader.count(name))
            for (kind, rule, column), count in queries.hits(reader).items():
                if column == "hits":
                    hits.add_metric([kind, rule], count)
            (oldest,) = reader.db.execute("SELECT min(time) FROM changes WHERE state = 'quarantined'").fetchone()
        age = time.time() - records.seconds(oldest) if oldest else 0
        yield from (changes, hits, GaugeMetricFamily("gate_oldest_held_seconds", "Age of the oldest held change.", age))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and options, as in: eval "$(gate completion bash)"."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "gate", "_GATE_COMPLETE", f"{shell}_source")
