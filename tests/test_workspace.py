"""Workspaces from Python: their location, uploads and audits."""

import json

import polars as pl
import pytest

from tests.mocks.internet import internet  # noqa: F401
from tests.mocks.server import STALL
from viralitynet import InputError
from viralitynet.workspace import TrainingData, Workspace
from viralitynet.workspace.wording import summarize_card


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


def run_audit(workspace, path, **options):
    workspace.start_audit(TrainingData(uploads=(workspace.add_upload(path).id,), **options))
    job = workspace.wait_for_job()
    return job, {message.code: message for message in job.messages}


def test_default_directory_follows_environment(monkeypatch, tmp_path, cli):
    monkeypatch.setattr("viralitynet.workspace.storage.user_data_path", lambda name: tmp_path / "data" / name)
    monkeypatch.delenv("VIRALITYNET_WORKSPACE", raising=False)
    monkeypatch.delenv("VIRALITYNET_CACHE")
    assert Workspace().storage.directory == tmp_path / "data/viralitynet/workspace"
    monkeypatch.setenv("VIRALITYNET_CACHE", str(tmp_path / "cache"))
    Workspace().storage.write_selected_id("kept")
    assert cli("cache", "trim", "--max-size", "0").code == 0
    assert Workspace(tmp_path / "cache/workspace").storage.read_selected_id() == "kept"
    monkeypatch.setenv("VIRALITYNET_WORKSPACE", str(tmp_path / "chosen"))
    assert Workspace().storage.directory == tmp_path / "chosen"


def test_workspace_refuses_foreign_directory(tmp_path):
    (tmp_path / "models/mine").mkdir(parents=True)
    with pytest.raises(InputError) as raised:
        Workspace(tmp_path)
    assert (raised.value.code, (tmp_path / "models/mine").exists()) == ("output_exists", True)


@pytest.mark.parametrize(
    ("content", "examples", "kind", "detected"),
    [
        ("Report\n\nTeaser;Type\nA, b;link\n", {"Teaser": ["A, b"], "Type": ["link"]}, "posts", {}),
        (
            "Headline,Hits\nA,1\nB,1\n",
            {"Headline": ["A", "B"], "Hits": ["1"]},
            "posts",
            {"title": "Headline"},
        ),
        (json.dumps([{"item": {"teaser": "A"}}]), {"item.teaser": ["A"]}, "posts", {}),
        (
            "Experiment ID,Title,Impressions,Clicks\nx,A,9,1\n",
            {"Experiment ID": ["x"], "Title": ["A"], "Impressions": ["9"], "Clicks": ["1"]},
            "experiments",
            {
                "experiment_id": "Experiment ID",
                "title": "Title",
                "impressions": "Impressions",
                "clicks": "Clicks",
            },
        ),
    ],
)
def test_add_upload_lists_columns(workspace, tmp_path, content, examples, kind, detected):
    (path := tmp_path / "export").write_text(content)
    preview = workspace.add_upload(path)
    assert (preview.examples, preview.kind, preview.detected_columns[kind]) == (examples, kind, detected)


def test_abandoned_uploads_are_deleted(workspace, tmp_path):
    (path := tmp_path / "posts.csv").write_text("title\nA\n")
    upload_ids = [workspace.add_upload(path).id for _ in range(8)]
    kept_ids = {path.name for path in workspace.storage.directory.glob("uploads/*")}
    assert (len(kept_ids), upload_ids[-1] in kept_ids) == (5, True)


def test_audit_counts_exclusions_and_lowers_min_score(workspace, dataset, tmp_path):
    index = pl.int_range(pl.len())
    posts = dataset.posts.head(1000).select(
        "title", "created_utc", stars=pl.when(index >= 30).then(index % 8)
    )
    posts.write_csv(path := tmp_path / "posts.csv")
    job, messages = run_audit(workspace, path, columns={"score": "stars"})
    assert (job.status, "and 970 of them can be learnt from" in job.summary) == ("done", True)
    assert messages["no_score"].text == "Left out: 30 posts without a score."
    assert "viral from 7, not 10" in messages["min_score_lowered"].text


def test_audit_refuses_corpus_too_small_to_train_on(workspace, dataset, tmp_path):
    dataset.posts.head(60).write_parquet(path := tmp_path / "posts.parquet")
    job, messages = run_audit(workspace, path)
    assert (job.status, messages["too_few_posts"].severity) == ("failed", "refusal")


@pytest.mark.parametrize(
    ("auc_interval", "lift", "expected"),
    [
        ([0.6, 0.7], 2.5, "20 in 100 of those it liked best went viral, against 8 in 100"),
        ([0.49, 0.7], 2.5, "do not rely on it"),
        ([0.55, 0.7], 0.9, "do not rely on it"),
    ],
)
def test_summary_claims_accuracy_only_above_chance(auc_interval, lift, expected):
    accuracy = {"auc_roc_interval": auc_interval, "lift_top_10": lift, "base_rate": 0.08}
    data = {"posts": 5000, "last": "2024-03-01T10:00:00Z"}
    assert expected in summarize_card(
        {"preset": "forecast", "simulated": False, "data": data, "held_out": accuracy}
    )


def test_failed_audit_names_file_and_no_path(workspace, tmp_path):
    (path := tmp_path / "May.csv").write_text("title,date,score\nA,03/04/2021,1\nB,05/06/2021,2\n")
    job, messages = run_audit(workspace, path)
    assert (job.status, messages["ambiguous_date"].severity) == ("failed", "refusal")
    assert messages["ambiguous_date"].detail.startswith("May.csv: ")


def test_feed_name_never_reads_file(workspace, dataset, internet, tmp_path, monkeypatch):  # noqa: F811
    internet.set_data(dataset.posts.clear())
    dataset.posts.write_csv(tmp_path / "hackernews")
    monkeypatch.chdir(tmp_path)
    workspace.start_audit(TrainingData(feeds=("Hacker News",), days=7))
    job = workspace.wait_for_job()
    assert (job.status, job.messages[-1].code) == ("failed", "no_posts")
    assert internet.hackernews.requests


def test_job_can_be_cancelled_and_restarted_while_lock_is_held(workspace, internet):  # noqa: F811
    internet.reddit.outage = STALL
    with workspace.storage.lock:
        job = workspace.start_audit(TrainingData(feeds=("r/science",)))
        for _ in range(2):
            workspace.cancel_job(job.id)
            assert not workspace.storage.is_worker_alive(exit_timeout=120)
            job = workspace.restart_job(job.id)
        workspace.cancel_job(job.id)
    assert workspace.get_job().status == "cancelled"
