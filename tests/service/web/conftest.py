import pytest

from tests.service.web.browser import chromium
from tests.service.web.ward import Ward


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def ward(vitalgate, broker, engine):
    return Ward(vitalgate, broker, engine)
