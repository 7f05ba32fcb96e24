"""The server against a bare encoder and a plain server; `compare`, `explain` and the heat map.

The models are trained on simulated posts that end today, with a full window of 512 trend terms. Every title
is new to the cache. "MiniLM" is the default forecast, which runs three layers; its peers run all six.
Parts: "ENCODER one", "ENCODER clients", "ENCODER advice" and "ENCODER command".
"""

import asyncio
import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count, cycle, islice, takewhile
from pathlib import Path

import polars as pl

from benchmarks.harness import BenchmarkContext, Row, Timing, measure_command
from viralitynet import Config, Predictor, Trends
from viralitynet.advice.week import week
from viralitynet.config import MINILM, MPNET
from viralitynet.simulate import simulate

# The peer's encoder, the posts to train on, and how many requests each of the clients sends in a round.
ENCODERS = {"MiniLM": (MINILM, 20_000, 10), "mpnet": (MPNET, 2_500, 3)}
CLIENT_COUNT, ROUND_COUNT = 32, 3

PLAIN_SERVER = """
import socket, sys, uvicorn
from fastapi import FastAPI
from sentence_transformers import SentenceTransformer

app, model = FastAPI(), SentenceTransformer(sys.argv[1], device="cpu")

@app.post("/v1/predict")
async def predict(body: dict):
    vectors = model.encode([post["title"] for post in body["posts"]])
    return {"predictions": [{"probability": float(vector[0])} for vector in vectors]}

listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print('{"url": "http://127.0.0.1:%d"}' % listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""


def run(context: BenchmarkContext) -> Iterator[Row]:
    for label, (encoder, post_count, _) in ENCODERS.items():
        if any(context.is_selected(f"{label} {part}") for part in ("one", "clients", "advice", "command")):
            train_model(encoder, post_count).save(context.temporary_directory / label)
            yield from measure_model(context, label, context.temporary_directory / label)


def train_model(encoder: str, post_count: int) -> Predictor:
    today = datetime.now(UTC).date()
    dataset = simulate(posts=post_count, days=120, start=today - timedelta(days=120))
    spikes = Trends.from_views(dataset.views).table
    filler = pl.DataFrame(
        {"date": today - timedelta(days=1 + index % 7), "term": f"Event {index}", "weight": 20.0}
        for index in range(600)
    ).with_columns(simulated=True)
    config = Config.forecast() if encoder == MINILM else Config.forecast(encoder=encoder)
    return Predictor(config).fit(dataset.posts, Trends(pl.concat([spikes, filler])))


def measure_model(context: BenchmarkContext, label: str, model_directory: Path) -> Iterator[Row]:
    corpus_titles = context.load_posts("news", 5000)["title"].sample(fraction=1, shuffle=True, seed=0)
    titles = (f"{title} {index}" for title, index in zip(cycle(corpus_titles), count()))
    encoder, _, request_count = ENCODERS[label]
    note = f"{label}; simulated model"
    with start_server("-m", "viralitynet", "serve", model_directory, "--port", "0", "--json") as port:
        if context.is_selected(f"{label} one"):
            from sentence_transformers import SentenceTransformer

            model = SentenceTransformer(encoder, device="cpu")
            with open_client(port) as post_json:
                timing, baseline = measure_medians(
                    titles,
                    lambda title: post_json("predict", build_predict_body(title)),
                    model.encode,
                    call_count=40,
                )
            yield Row(
                "one request", "HTTP", "1 title", timing, "sentence-transformers encode", baseline, note
            )
        if context.is_selected(f"{label} clients"):
            with start_server("-c", PLAIN_SERVER, encoder) as plain:
                rounds = [
                    [asyncio.run(measure_load(server_port, batch)) for server_port in (port, plain)]
                    for batch in (
                        list(islice(titles, CLIENT_COUNT * request_count)) for _ in range(1 + ROUND_COUNT)
                    )
                ]
            timing, baseline = (Timing(statistics.median(times)) for times in zip(*rounds[1:], strict=True))
            size = f"{CLIENT_COUNT * request_count} requests"
            yield Row(f"{CLIENT_COUNT} clients", "HTTP", size, timing, "plain FastAPI server", baseline, note)
        if context.is_selected(f"{label} advice"):
            yield from measure_advice(Predictor.load(model_directory), port, titles, note)
    if context.is_selected(f"{label} command"):
        for name, size in (("compare", 2), ("explain", 1)):
            options = [f"--title={title}" for title in islice(titles, size)]
            yield Row(
                name, "command", "with start-up", measure_command(name, model_directory, *options), note=note
            )


def measure_advice(predictor: Predictor, port: int, titles: Iterator[str], note: str) -> Iterator[Row]:
    def build_pair(title: str) -> list[str]:
        return [title, f"Breaking: {title}"]

    with open_client(port) as post_json:
        cases = {
            ("compare", "2 titles"): (
                lambda title: predictor.compare(build_pair(title), best_hours=False),
                lambda title: post_json("compare", {"titles": build_pair(title), "best_hours": False}),
            ),
            ("compare", "2 titles, best hours"): (
                lambda title: predictor.compare(build_pair(title)),
                lambda title: post_json("compare", {"titles": build_pair(title)}),
            ),
            ("explain", "1 title"): (predictor.explain, lambda title: post_json("explain", {"title": title})),
            ("heat map", "168 hours"): (
                lambda title: week(predictor, title),
                lambda title: post_json("week", {"title": title}),
            ),
        }
        for (feature, size), calls in cases.items():
            for interface, timing in zip(
                ("Python", "HTTP"), measure_medians(titles, *calls, call_count=3), strict=True
            ):
                yield Row(feature, interface, size, timing, note=note)


def measure_medians(
    titles: Iterator[str], *functions: Callable[[str], object], call_count: int
) -> list[Timing]:
    """Time the functions alternately on the same titles. The first round is a warm-up."""
    seconds: list[list[float]] = [[] for _ in functions]
    for _ in range(1 + ROUND_COUNT):
        batch = list(islice(titles, call_count))
        for function, times in zip(functions, seconds, strict=True):
            time.sleep(0.05)  # The previous function's threads spin briefly after it returns.
            for title in batch:
                start = time.perf_counter()
                function(title)
                times.append(time.perf_counter() - start)
    return [Timing(statistics.median(times[call_count:])) for times in seconds]


@contextmanager
def start_server(*arguments: object) -> Iterator[int]:
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
        finally:
            server.terminate()


# The clients use raw sockets: they share the server's cores, and an HTTP library would use more CPU than it.


def build_predict_body(title: str) -> dict[str, object]:
    return {"posts": [{"title": title, "subreddit": "headlines"}]}


def encode_request(route: str, document: object) -> bytes:
    body = json.dumps(document).encode()
    head = f"POST /v1/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def parse_content_length(head: bytes) -> int:
    if not head.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"The server returned {head!r}")
    return int(head.partition(b"content-length:")[2].split()[0])


@contextmanager
def open_client(port: int) -> Iterator[Callable[[str, object], bytes]]:
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as stream:

        def post_json(route: str, document: object) -> bytes:
            connection.sendall(encode_request(route, document))
            return stream.read(parse_content_length(b"".join(takewhile(bytes.strip, stream))))

        yield post_json


async def measure_load(port: int, titles: list[str]) -> float:
    """Return the seconds until the last response, with one request in flight per client."""

    async def run_client(client_titles: list[str]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for title in client_titles:
            writer.write(encode_request("predict", build_predict_body(title)))
            await reader.readexactly(parse_content_length(await reader.readuntil(b"\r\n\r\n")))
        writer.close()

    start = time.perf_counter()
    await asyncio.gather(*(run_client(titles[index::CLIENT_COUNT]) for index in range(CLIENT_COUNT)))
    return time.perf_counter() - start
