import pytest

from tests.web.browser import chromium
from tests.web.ward import Ward


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def ward(vitalgate, broker, engine):
    return Ward(vitalgate, broker, engine)
