"""The main job through the command: its output, and what a user's mistake gets."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.main import get_command

import viralitynet
from viralitynet import Predictor, demo
from viralitynet.cli import app
from viralitynet.cli.flags import format_option
from viralitynet.config import MINILM, Config, EnsembleConfig
from viralitynet.unused_settings import warn_unused_study_settings, warn_unused_training_settings


@pytest.fixture(scope="module")
def simulated_files(dataset, tmp_path_factory):
    return dataset.write(tmp_path_factory.mktemp("world"))


def assert_input_error(result, *words):
    assert (result.code, result.stdout) == (2, "")
    assert all(word in result.stderr for word in words), result.stderr


def test_help_does_not_import_torch():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "viralitynet", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "predict" in process.stdout
    assert "typer" in process.stderr
    assert "torch" not in process.stderr


def test_trends_train_predict_and_evaluate(cli, simulated_files, tmp_path):
    (posts, views), trends, model = simulated_files, tmp_path / "trends.parquet", tmp_path / "model"
    assert cli("trends", views, "--out", trends).code == 0
    options = ("--preset", "paper", "--encoder", MINILM, "--epochs", 1, "--json")
    options += ("--percentile", 80, "--comment-weight", 2)
    card = cli("train", posts, "--trends", trends, "--out", model, *options).json
    assert (card["preset"], card["simulated"], card["data"]["rows"]) == ("paper", True, 3000)
    assert "2 x comments is above the community's 80th" in card["label"]

    drafts = tmp_path / "drafts.csv"
    drafts.write_text("title,subreddit\nA comet tonight,headlines\n,headlines\nnull,\n")
    readers = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson}
    for suffix, read in readers.items():
        assert cli("predict", model, drafts, "--out", tmp_path / f"scores.{suffix}").code == 0
        scores = read(tmp_path / f"scores.{suffix}")
        assert scores["probability"].is_null().to_list() == [False, True, False]
        assert (scores["title"][2], "raw_score" in scores.columns) == ("null", True)
    assert (
        cli("evaluate", model, posts, "--json").json["auc_pr"]
        == Predictor.load(model).evaluate(pl.read_parquet(posts))["auc_pr"]
    )


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda posts: posts.drop("title"), (), ("title", "--column")),
        (lambda posts: posts.drop("score"), (), ("score",)),
        (lambda posts: posts.clear(), (), ("no posts",)),
        (lambda posts: posts, ("--min-score", 10**9), ("No viral post", "--min-score")),
        (
            lambda posts: posts,
            ("--min-score", 10**9, "--preset", "paper", "--encoder", MINILM),
            ("No viral",),
        ),
        (lambda posts: posts.head(60), (), ("2,000 posts",)),
        (lambda posts: posts, ("--encoder", "./no/such/directory"), ("./no/such/directory", "--encoder")),
        (lambda posts: posts, ("--percentile", 0.95), ("--percentile", "0.95")),
        (lambda posts: posts.head(60), ("--patience", 2), ("--patience has no effect",)),
        (lambda posts: posts.head(60), ("--patience", 5), ("--patience has no effect",)),
        (lambda posts: posts, ("--device", "tpu"), ("tpu", "cpu")),
        (lambda posts: posts, ("--ray", "nowhere"), ("ray start",)),
    ],
)
def test_train_reports_invalid_input_and_writes_nothing(cli, dataset, tmp_path, change, options, words):
    change(dataset.posts).write_csv(tmp_path / "posts.csv")
    assert_input_error(cli("train", tmp_path / "posts.csv", "--out", tmp_path / "model", *options), *words)
    assert [path.name for path in tmp_path.iterdir()] == ["posts.csv"]


def test_predict_names_empty_file(cli, paper_directory, tmp_path):
    (tmp_path / "drafts.csv").touch()
    assert_input_error(cli("predict", paper_directory, tmp_path / "drafts.csv"), "drafts.csv", "empty")


@pytest.mark.parametrize("command", ["train", "demo"])
def test_out_never_overwrites_user_directory(cli, simulated_files, tmp_path, command):
    arguments = simulated_files[:1] if command == "train" else []
    (tmp_path / "thesis.tex").write_text("mine")
    assert_input_error(cli(command, *arguments, "--out", tmp_path), "is unchanged")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_predict_never_overwrites_its_input(cli, paper_directory, simulated_files):
    assert_input_error(
        cli("predict", paper_directory, simulated_files[0], "--out", simulated_files[0]), "also an input"
    )


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("network.safetensors", lambda file: file.write_bytes(file.read_bytes()[:-9]), "damaged"),
        ("card.json", lambda file: file.unlink(), "card.json is missing"),
        ("viralitynet.json", lambda file: file.write_text("{"), "damaged"),
        ("viralitynet.json", lambda file: file.write_text(json.dumps({"format": 99})), "Upgrade"),
        ("viralitynet.json", lambda file: file.unlink(), "not a model"),
    ],
)
def test_predict_refuses_corrupt_or_newer_model(
    cli, paper_directory, simulated_files, tmp_path, name, damage, words
):
    damage(shutil.copytree(paper_directory, tmp_path / "model") / name)
    assert_input_error(
        cli("predict", tmp_path / "model", simulated_files[0], "--out", tmp_path / "scores.csv"), words
    )
    assert not (tmp_path / "scores.csv").exists()


def test_demo_labels_data_as_simulated_and_writes_report(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "POST_COUNT", 1200)
    result = cli("demo", "--out", tmp_path)
    assert result.stdout.startswith("Simulated data")
    assert result.stdout.splitlines()[-1].endswith(str(tmp_path / "study" / "report.html"))
    assert "Simulated data" in (tmp_path / "study" / "report.html").read_text(encoding="utf-8")
    assert pl.read_csv(tmp_path / "scores.csv")["simulated"].all()


def test_invalid_input_exits_2_without_traceback(cli_process, tmp_path):
    result = cli_process("audit", tmp_path / "missing.csv", "--json")
    assert_input_error(result, "missing.csv")
    assert "Traceback" not in result.stderr


def run_audit(tmp_path, *options, encoding="utf-8", **streams):
    """Audit a listing of top posts, whose finding names a community outside cp1252."""
    rows = [f"Post {index},日本,{1_600_000_000 + index * 3600},{500 + index}" for index in range(30)]
    (tmp_path / "posts.csv").write_text("\n".join(["title,subreddit,created_utc,score", *rows]), "utf-8")
    return subprocess.run(
        [sys.executable, "-m", "viralitynet", "audit", tmp_path / "posts.csv", *options],
        env=os.environ | {"PYTHONIOENCODING": encoding},
        check=False,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


@pytest.mark.parametrize(
    ("encoding", "options", "expected"),
    [("ascii", (), rb"\u65e5"), ("cp1252", (), rb"\u65e5"), ("ascii", ("--json",), "日本".encode())],
)
def test_narrow_stdout_encoding_escapes_text_and_keeps_json_utf8(tmp_path, encoding, options, expected):
    process = run_audit(tmp_path, *options, encoding=encoding)
    assert expected in process.stdout
    assert b"Traceback" not in process.stderr


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_closed_stdout_pipe_exits_quietly(tmp_path, options):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "wb") as pipe:
        process = run_audit(tmp_path, *options, stdout=pipe)
    assert (process.returncode, process.stderr) == (1, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_stdout_on_full_disk_exits_2_with_cause(tmp_path):
    with Path("/dev/full").open("wb") as device:
        process = run_audit(tmp_path, "--json", stdout=device)
    assert (process.returncode, process.stderr) == (2, b"Error: [Errno 28] No space left on device\n")


@pytest.mark.parametrize(
    ("config", "unused_in_training", "unused_in_study"),
    [
        (Config.forecast(), [], []),
        (Config.paper(patience=2), [], []),
        (Config.forecast(patience=2), ["patience"], ["patience"]),
        (Config.paper(ensemble=EnsembleConfig(tree_count=5)), ["ensemble"], ["ensemble"]),
        (Config(epochs=9, ensemble=EnsembleConfig(("ngram_ridge",))), ["epochs"], ["epochs"]),
        (Config.paper(use_trends=False), ["trends"], ["use_trends"]),
    ],
)
def test_unused_settings_are_named(monkeypatch, config, unused_in_training, unused_in_study):
    names = []
    monkeypatch.setattr("viralitynet.console.log.warning", lambda text: names.append(text.split("`")[1]))
    warn_unused_training_settings(config, has_trends=True)
    assert names == unused_in_training
    warn_unused_study_settings(config)
    assert names == unused_in_training + unused_in_study


def test_library_messages_name_parameters_that_are_options():
    """Library text holds no flag, and each parameter in backticks maps to an option of the command."""

    def list_options(command):
        yield from (option for parameter in command.params for option in parameter.opts)
        for subcommand in getattr(command, "commands", {}).values():
            yield from list_options(subcommand)

    options, package = set(list_options(get_command(app))), Path(viralitynet.__file__).parent
    problems = []
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] == "cli":
            continue
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and re.fullmatch(r"InputError|log\.\w+", ast.unparse(call.func)):
                text = " ".join(str(node.value) for node in ast.walk(call) if isinstance(node, ast.Constant))
                problems += [(path.name, flag) for flag in re.findall(r"(?<!\S)--[a-z][\w-]*", text)]
                names = re.findall(r"`(\w+)`", text)
                problems += [(path.name, name) for name in names if format_option(name) not in options]
    assert problems == []
