"""Run benchmarks, each topic in its own process, and print their rows as a Markdown table."""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import BenchmarkContext, Row, describe_cpu, print_markdown_row

HEADER = ("Feature", "Interface", "Size", "Seconds", "Peak MB", "Peer", "Peer's seconds", "Ratio", "Note")


def list_topics() -> list[str]:
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return [path.stem for path in paths if "\ndef run(" in path.read_text(encoding="utf-8")]


def format_cells(row: Row) -> tuple[str, ...]:
    seconds = f"{row.timing.seconds:.4g}"
    peak = f"{row.timing.peak_mb:,.0f}" if row.timing.peak_mb else ""
    peer_seconds = speedup = ""
    if row.peer_timing:
        peer_seconds = f"{row.peer_timing.seconds:.4g}"
        speedup = f"{row.peer_timing.seconds / row.timing.seconds:.2f}x"
    return row.feature, row.interface, row.size, seconds, peak, row.peer, peer_seconds, speedup, row.note


def run_topic(topic: str, data_directory: Path | None, only: str, device: str) -> None:
    source = "Real corpora, except for rows marked simulated" if data_directory else "Simulated data"
    print(f"\n## {topic}\n\n{describe_cpu()}. {source}.\n")
    with tempfile.TemporaryDirectory() as directory:
        context = BenchmarkContext(data_directory and data_directory.resolve(), Path(directory), only, device)
        for index, row in enumerate(importlib.import_module(f"benchmarks.{topic}").run(context) or ()):
            if index == 0:
                print_markdown_row(HEADER)
                print_markdown_row(["---"] * len(HEADER))
            print_markdown_row(format_cells(row))


def main() -> None:
    topics = list_topics()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "topics", nargs="*", metavar="TOPIC", choices=topics, help="%(choices)s; default: all"
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="real corpora; default: simulated data")
    parser.add_argument("--only", default="", metavar="PATTERN", help="run only the parts whose name matches")
    parser.add_argument("--device", default="cpu", help="the device of the topics encoding and training")
    arguments = parser.parse_args()
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a directory")
    if len(arguments.topics) == 1:
        run_topic(arguments.topics[0], arguments.data, arguments.only, arguments.device)
        return
    command = [sys.executable, "-m", "benchmarks", "--only", arguments.only, "--device", arguments.device]
    if arguments.data:
        command += ["--data", str(arguments.data)]
    if failed_topics := [topic for topic in arguments.topics or topics if subprocess.call([*command, topic])]:
        sys.exit(f"Failed: {', '.join(failed_topics)}")


if __name__ == "__main__":
    main()
