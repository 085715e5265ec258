"""The shape of `charter.toml`. A key that a charter leaves out takes its value from the shipped charter."""

from datetime import date
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gate.charter.rule_settings import Paths, Rules
from gate.charter.table import Table
from gate.core.change import Zone

CriticName = Literal["embedded", "anthropic", "claude", "openai"]


class RemoteSettings(Table):
    model: str = Field(description="The model's id. Empty lets Claude Code or llama.cpp choose.")
    base_url: str = Field("", description="The endpoint. Empty means the SDK's own default.")
    key_variable: str = Field("", description="The variable, or systemd credential, that holds the daemon's API key.")
    command: str = Field("claude", description="The program that the `claude` critic runs.")
    effort: Literal["", "low", "medium", "high", "xhigh", "max"] = Field("", description="How hard the model thinks.")
    timeout_seconds: PositiveFloat = Field(120, description="How long one request may take.")
    part_characters: int = Field(60_000, ge=1000, description="A longer diff is split into parts of this size.")


class CriticSettings(Table):
    name: CriticName = Field(description="The critic that reviews prose.")
    daily_calls: PositiveInt = Field(description="Requests to paid critics in one UTC day. Later changes wait.")
    anthropic: RemoteSettings
    claude: RemoteSettings
    openai: RemoteSettings


class Limits(Table):
    file_bytes: int = Field(ge=1024, description="The largest guarded file.")
    requests_per_second: PositiveInt = Field(description="From one process or contained agent. More are refused.")
    scan_seconds: PositiveFloat = Field(description="How often guarded files are reread, in case an event was lost.")
    retry_seconds: PositiveFloat = Field(description="The first wait before a pending change is tried again.")
    rewordings: PositiveInt = Field(description="Held rewordings of one text in an hour before it needs an operator.")
    expire_days: PositiveFloat = Field(description="When an undecided change leaves the queue. Its text is kept.")
    retention_days: NonNegativeInt = Field(description="When texts that nothing needs are removed. 0 keeps them all.")
    held_bytes: int = Field(ge=1024, description="What pending and quarantined changes may take up in the ledger.")
    drift_hours: PositiveFloat = Field(description="How often files are compared with their last human approval.")


class ZoneSettings(Table):
    paths: Paths = Field(description="Patterns as in .gitignore. They replace the shipped list.")
    also: Paths = Field((), description="More patterns, on top of `paths`.")
    min_trust: float = Field(0, ge=0, le=1, description="Below this score an agent's changes wait for an operator.")
    quorum: tuple[CriticName, ...] = Field((), description="Further critics that must all approve.")
    passes: PositiveInt = Field(1, description="Scheduled reviews in a row that a change must pass.")
    pass_minutes: PositiveFloat = Field(60, description="The wait between those reviews.")


class Locked(Table):
    zones: tuple[Zone, ...] = Field(description="The zones whose files the system service makes immutable.")
    working_folders: bool = Field(description="Also make project, source and home folders append-only, to pin them.")


class Trust(Table):
    penalty: NonNegativeFloat = Field(description="What a rejected change costs, unless its class is listed.")
    penalties: dict[str, NonNegativeFloat] = Field(description="The cost by rule or article id.")
    recovery: NonNegativeFloat = Field(description="What each clean change earns back.")


class Check(Table):
    id: str = Field(min_length=1, description="The name on the record.")
    command: tuple[str, ...] = Field(min_length=1, description="The program and its arguments. No shell is used.")
    paths: Paths = Field(("*",), description="It runs when a change touches one of these.")
    needs: tuple[str, ...] = Field((), description="Unguarded files to copy into the scratch folder too.")
    timeout_seconds: PositiveFloat = Field(30, description="Past this the change stays pending.")
    level: Literal["warn", "block"] = Field("block", description="`block` holds the change. `warn` only notes it.")
    remedy: str = Field("Change the text so that the check passes.", description="The agent is told it.")


class Notify(Table):
    urls: tuple[str, ...] = Field(description="`desktop`, Apprise URLs, or `$NAME` for one that the daemon is given.")
    digest_seconds: PositiveFloat = Field(description="After a message, news is gathered this long. It then doubles.")
    backlog: PositiveInt = Field(description="A queue this long, or a day old, is announced once a day.")
    failing_seconds: PositiveFloat = Field(description="A change pending this long is announced as a failing review.")


class Settings(Table):
    mode: Literal["enforce", "observe"] = Field(description="`observe` logs what it would hold and holds nothing.")
    review_by: date | None = Field(None, description="`gate status` says when this date has passed.")
    ignore: tuple[str, ...] = Field(description="Folders that are never searched or watched, at any depth.")
    critic: CriticSettings
    limits: Limits
    zones: dict[Zone, ZoneSettings]
    locked: Locked
    trust: Trust
    notify: Notify
    rules: Rules
    checks: tuple[Check, ...] = ()
