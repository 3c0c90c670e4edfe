import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support.hl7 import Hl7Server
from tests.support.mosquitto import Mosquitto
from tests.support.process import Vitalgate

settings.register_profile("steady", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("steady")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip each test that starts a process.")


@pytest.fixture(scope="session", autouse=True)
def no_process_if_quick(pytestconfig):
    """A test is skipped at the moment when it starts a process, so no test needs a mark that could be forgotten."""
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("--quick"):
            patch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.skip("it starts a process"))
        yield


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as running:
        yield running


@pytest.fixture
def engine():
    with Hl7Server() as running:
        yield running


@pytest.fixture
def vitalgate(tmp_path):
    site = Vitalgate(tmp_path / "site")
    yield site
    site.kill()
