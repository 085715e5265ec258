"""A machine at level `locked` in a fleet."""

import json

import pytest

pytest.importorskip("psycopg")

import jail as jails
import rigs
from fleet_kit import HIDDEN
from world import MEMORY


def test_root_joins_and_leaves_and_an_operator_works_the_desk(fleet):
    token = fleet.found().invite("locked", desk=True).text()
    with rigs.rig(rigs.Locked) as host:
        assert "Run it with sudo" in host.operator("fleet", "join", token, code=1)
        host.stop()
        assert "not running" in host.sudo("fleet", "join", token, code=3)
        host.start()
        assert "Joined as locked" in host.sudo("fleet", "join", token)
        assert "Permission denied" in host.run_as(jails.NOBODY, "cat", host.home.fleet, code=1)

        held = fleet.hold(host)
        assert "On locked" in host.operator("fleet", "show", held["id"])
        host.operator("fleet", "approve", held["id"], "--yes", "--wait", "40")
        assert host.read("MEMORY.md") == MEMORY + HIDDEN
        assert json.loads(host.operator("fleet", "verify", "--json"))["ok"]

        draft = host.user / "draft"
        script = f"""mkdir -p {draft}/local; cd {draft}; cat $GATE_HOME/charter/CHARTER.md | tee CHARTER.md
            echo 'limits.scan_seconds = 2' | cat - $GATE_HOME/charter/charter.toml > charter.toml
            printf '## local\\n\\nThe agent shall be brief.\\n' > local/all.md"""
        host.run_as(jails.NOBODY, "sh", "-ec", script)
        host.operator("charter", "seal", draft, "--yes")
        assert "Edition 2" in fleet.desk.gate("fleet", "status")
        assert "Verified" in host.operator("verify")

        assert "Run it with sudo" in host.operator("fleet", "leave", code=1)
        host.sudo("fleet", "leave")
        assert not host.home.fleet.exists()
        assert host.status()["level"] == "locked"
