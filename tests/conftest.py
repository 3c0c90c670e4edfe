import pytest
from hypothesis import HealthCheck, settings

from tests.support.hl7 import Hl7Server
from tests.support.mosquitto import Mosquitto
from tests.support.process import Vitalgate

settings.register_profile("steady", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("steady")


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
