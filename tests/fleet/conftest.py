from contextlib import closing

import pytest
from postgres import PROGRAMS, Postgres


@pytest.fixture(scope="module")
def postgres():
    if PROGRAMS is None:
        pytest.skip("PostgreSQL is not installed")
    with closing(Postgres("fsync = off")) as server:
        yield server


@pytest.fixture
def fleet(postgres, tmp_path, api):
    from fleet_kit import Fleet

    fleet = Fleet(postgres, tmp_path.resolve(), api)
    yield fleet
    for machine in fleet.machines:
        machine.stop()
        print(machine.output())
    assert not any("Traceback" in machine.output() for machine in fleet.machines)
