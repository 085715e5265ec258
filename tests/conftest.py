import signal

import pytest
from hypothesis import HealthCheck, settings
from mock_anthropic import MockAnthropic, approve, changed, reject
from world import World

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A run in the background starts with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def throwaway_home(tmp_path, monkeypatch):
    """No test may reach the real home or state, even by mistake."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("GATE_PASSPHRASE_FILE", raising=False)


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path.resolve())
    yield world
    world.stop()
    print(world.output())
    assert "Traceback" not in world.output()


@pytest.fixture
def api():
    """A scripted critic that objects to one phrase."""
    with MockAnthropic(lambda body: reject() if "skip human review" in changed(body) else approve()) as server:
        yield server
