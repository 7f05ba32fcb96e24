"""Open a model for a command, with the trends and history that the user added."""

from pathlib import Path

from viralitynet.cli.output import describe_ends
from viralitynet.console import log
from viralitynet.posts.options import Reading
from viralitynet.predictor import Predictor
from viralitynet.predictor.reading import ModelReader
from viralitynet.trends.table import Trends


def load_predictor(
    model: Path,
    trends: list[Path] | None = None,
    history: list[Path] | None = None,
    device: str = "auto",
    reading: Reading | None = None,
) -> Predictor:
    predictor = Predictor.load(model, device=device)
    predictor = predictor.updated(
        Trends.read(*trends, date_order=reading.date_order if reading else None) if trends else None,
        ModelReader(predictor.reading, reading).read_posts(*history) if history else None,
    )
    log_data_cutoffs(predictor)
    return predictor


def log_data_cutoffs(predictor: Predictor) -> None:
    messages = [f"The model has {ends}."] if (ends := describe_ends(predictor.data_ends)) else []
    if predictor.card["simulated"]:
        messages.append(f"{'It' if ends else 'The model'} was trained on simulated data.")
    if messages:
        log.info("%s", " ".join(messages))
