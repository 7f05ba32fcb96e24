"""`viralitynet refresh`, over months of simulated days on the mock servers."""

import shutil

import polars as pl
import pytest

from tests.mocks.internet import internet  # noqa: F401
from tests.mocks.server import BAD_GATEWAY
from viralitynet import Config, Predictor, train
from viralitynet.config import MINILM
from viralitynet.errors import InputError
from viralitynet.models.paper import PaperModel
from viralitynet.refresh import refresh
from viralitynet.sources.load import Sources
from viralitynet.timeutils import DAY

pytestmark = pytest.mark.usefixtures("internet")


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def test_refresh_follows_feeds_across_months(request, cli, dataset, tmp_path):
    mocks, model = request.getfixturevalue("internet"), tmp_path / "model"
    mocks.set_data(dataset.posts.with_columns(subreddit=pl.lit("everything")), dataset.views)
    mocks.set_time("2021-08-05T12:00")
    trained = cli(
        "train",
        "r/everything",
        "--since",
        "2021-07-01",
        "--trends",
        "wikipedia",
        "--out",
        model,
        "--epochs",
        1,
        "--json",
    ).json
    before = read_files(model)

    # Pageviews come out at 06:00, so those of 19 September are still missing.
    mocks.set_time("2021-09-20T03:00")
    mocks.reddit.requests.clear()
    mocks.wikimedia.outage = BAD_GATEWAY
    assert cli("refresh", model).code == 2 and read_files(model) == before
    assert int(mocks.reddit.requests[0].query["after"]) == 1628035200 - 1  # 4 August was not final
    mocks.wikimedia.outage = None
    checked = cli("refresh", model, "--check")
    assert "2021-08" in checked.stdout and "calibration" in checked.stdout and read_files(model) == before

    response = cli("refresh", model, "--json")
    result = response.json
    assert "2021-09-19" in response.stderr and result["data_ends"]["trends"] == "2021-09-18"
    assert [month["month"] for month in result["months"]] == ["2021-08", "2021-09"]
    times = pl.from_epoch("created_utc").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    new_posts = dataset.posts.filter(
        ~pl.col("removed"), times > trained["data"]["last"], times <= "2021-09-18T15:00:00Z"
    )
    assert sum(month["posts"] for month in result["months"]) == result["new_posts"] == len(new_posts)
    for month in result["months"]:
        assert month["auc_pr"] > 1.3 * month["base_rate"] and month["auc_roc"] > 0.55
        assert month["predicted_rate"] == pytest.approx(month["base_rate"], abs=0.1)
    assert result["retrained"] and result["card"]["data"]["posts"] == trained["data"]["posts"] + len(
        new_posts
    )

    # The late day arrives. With no new post, the model takes it in and is not trained again.
    mocks.wikimedia.delay = 0
    mocks.wikimedia.requests.clear()
    late = cli("refresh", model, "--json").json
    assert [request.path[-10:] for request in mocks.wikimedia.requests] == ["2021/09/19"]
    assert not late["retrained"] and late["months"] == []
    assert (
        Predictor.load(model).data_ends == late["data_ends"] == result["data_ends"] | {"trends": "2021-09-19"}
    )


@pytest.fixture
def file_model(paper_model, dataset, tmp_path):
    """A model whose source is `posts.parquet`, which has since gained a copy of its last weeks."""
    later = dataset.posts.tail(800).with_columns(
        pl.col("id") + "x", pl.col("created_utc", "retrieved_on") + 30 * 86400
    )
    pl.concat([dataset.posts, later]).write_parquet(tmp_path / "posts.parquet")
    paper_model.save(model := tmp_path / "model")
    predictor = Predictor.load(model)
    predictor.card["sources"] = Sources((str(tmp_path / "posts.parquet"),)).to_dict()
    predictor.save(model)
    return model


def test_refresh_keeps_model_when_saving_fails(cli, file_model, monkeypatch):
    def save_until_disk_is_full(arrays, path):
        path.write_bytes(b"partial")
        raise OSError("No space left on device")

    before = read_files(file_model)
    monkeypatch.setattr("viralitynet.models.serialization.save_file", save_until_disk_is_full)
    assert "No space" in cli("refresh", file_model).stderr and read_files(file_model) == before


def test_refresh_keeps_model_when_source_lost_posts(cli, file_model, tmp_path):
    before = read_files(file_model)
    pl.read_parquet(tmp_path / "posts.parquet").tail(1200).write_parquet(tmp_path / "posts.parquet")
    response = cli("refresh", file_model)
    assert response.code == 2 and "--since" in response.stderr and read_files(file_model) == before


def test_refresh_without_sources_names_remedy(cli, paper_directory, tmp_path):
    response = cli("refresh", shutil.copytree(paper_directory, tmp_path / "model"))
    assert response.code == 2 and "viralitynet.train()" in response.stderr


def test_train_in_python_records_sources_for_refresh(dataset, tmp_path):
    dataset.posts.head(1000).write_parquet(path := tmp_path / "posts.parquet")
    train(path, config=Config.paper(encoder=MINILM, epochs=1, min_score=10)).save(tmp_path / "model")
    dataset.posts.head(1200).write_parquet(path)
    expected = (~dataset.posts["removed"][1000:1200]).sum()
    assert refresh(tmp_path / "model", retrain=False).new_posts == expected


@pytest.fixture
def train_on(tmp_path):
    """Train a small model on posts.parquet, and return its directory."""

    def train_and_save(posts):
        posts.write_parquet(tmp_path / "posts.parquet")
        config = Config.paper(encoder=MINILM, epochs=1, min_score=10)
        train(tmp_path / "posts.parquet", config=config).save(tmp_path / "model")
        return tmp_path / "model"

    return train_and_save


@pytest.fixture
def live_posts(dataset):
    return dataset.posts.filter(~pl.col("removed")).head(900)


@pytest.mark.parametrize("years", [2, 200])
def test_refresh_finds_new_posts_despite_mistyped_year(train_on, live_posts, tmp_path, years):
    offset = (pl.row_index() == 300).cast(pl.Int64) * years * 365 * DAY
    posts = live_posts.with_columns(pl.col("created_utc", "retrieved_on") + offset)
    model = train_on(posts.head(600))
    assert not refresh(model).retrained
    posts.write_parquet(tmp_path / "posts.parquet")
    result = refresh(model)
    assert result.retrained
    assert result.new_posts == sum(month["posts"] for month in result.months) == 300


@pytest.mark.parametrize(
    "is_added", [pl.row_index() < 300, pl.row_index() % 3 == 1], ids=["before", "within"]
)
def test_refresh_retrains_on_older_posts_and_keeps_mode(cli, train_on, live_posts, tmp_path, is_added):
    model = train_on(live_posts.filter(~is_added))
    model.chmod(0o700)
    live_posts.write_parquet(tmp_path / "posts.parquet")
    assert "300 simulated posts were added" in cli("refresh", model, "--check").stdout
    result = refresh(model)
    assert (result.new_posts, result.retrained, result.card["data"]["posts"]) == (300, True, 900)
    assert model.stat().st_mode & 0o777 == 0o700
    assert not refresh(model).retrained


def test_refresh_counts_lost_posts_against_corpus_before_sampling(
    train_on, live_posts, tmp_path, monkeypatch
):
    monkeypatch.setattr(PaperModel, "sample_posts", lambda posts, config: posts.tail(400))
    model = train_on(live_posts.head(800))
    assert not refresh(model).retrained
    live_posts.tail(500).write_parquet(tmp_path / "posts.parquet")
    with pytest.raises(InputError) as raised:
        refresh(model)
    assert raised.value.code == "posts_missing"
    assert (raised.value.values["trained_count"], raised.value.values["remaining_count"]) == (800, 400)
