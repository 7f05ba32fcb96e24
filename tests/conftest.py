"""Fixtures for all tests: a private cache, and the command as users run it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings

import viralitynet
from tests.mocks.internet import SERVICES
from viralitynet.cli import main
from viralitynet.config import MINILM, STATIC_ENCODER, Config
from viralitynet.headlines.simulation import simulate_experiments
from viralitynet.simulate import simulate
from viralitynet.trends.table import Trends

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_settings(tmp_path_factory):
    os.environ["VIRALITYNET_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # A client that no test has pointed at a mock fails at once, and never calls the real service.
    for service in SERVICES:
        os.environ[service.url_variable] = "not-in-tests"


@dataclass
class CommandResult:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.code == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture
def cli(capfd, monkeypatch):
    """Run the command in this process, which spares each test the import of torch."""

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["viralitynet", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return CommandResult(stopped.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def cli_process():
    """Run the command in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "viralitynet", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        return CommandResult(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def dataset():
    """A small simulated world with a planted trend effect and early votes."""
    return simulate(posts=3000, days=90, effect=1.5, seed=1, early_votes=True)


@pytest.fixture(scope="session")
def trends(dataset):
    return Trends.from_views(dataset.views)


@pytest.fixture(scope="session")
def forecaster(dataset, trends):
    return viralitynet.Predictor(Config.forecast()).fit(dataset.posts, trends)


@pytest.fixture(scope="session")
def paper_model(dataset, trends):
    config = Config.paper(encoder=MINILM, epochs=6, learning_rate=1e-3)
    return viralitynet.Predictor(config).fit(dataset.posts, trends)


@pytest.fixture(scope="session")
def forecaster_directory(forecaster, tmp_path_factory):
    """Shared by all tests: copy it before changing it."""
    forecaster.save(directory := tmp_path_factory.mktemp("forecaster"))
    return directory


@pytest.fixture(scope="session")
def paper_directory(paper_model, tmp_path_factory):
    paper_model.save(directory := tmp_path_factory.mktemp("paper"))
    return directory


@pytest.fixture(scope="session")
def headline_model():
    return viralitynet.Predictor(Config.headlines(encoder=STATIC_ENCODER)).fit(simulate_experiments(300))


@pytest.fixture(scope="session")
def headline_directory(headline_model, tmp_path_factory):
    headline_model.save(directory := tmp_path_factory.mktemp("headlines"))
    return directory
