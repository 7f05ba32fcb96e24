"""Every test here uses the mock services."""

import pytest

from tests.mocks.internet import internet  # noqa: F401


@pytest.fixture(autouse=True)
def use_mock_services(request):
    request.getfixturevalue("internet")
