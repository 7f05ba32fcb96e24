import pytest


@pytest.fixture(params=["forecaster", "paper_model"])
def predictor(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def timestamp(dataset):
    """A time that the simulated trends and history cover."""
    return int(dataset.posts["created_utc"][-1])
