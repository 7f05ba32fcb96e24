"""A complete study: interrupted, resumed, and opened in a browser."""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import msgspec
import numpy as np
import polars as pl
import pytest
from filelock import FileLock
from playwright.sync_api import sync_playwright
from scipy.special import logit
from sklearn import metrics

from viralitynet import Config, InputError, Predictor, Trends, study
from viralitynet.config import MINILM, STATIC_ENCODER
from viralitynet.experiments.directory import STUDY_MARKER, write_output_files
from viralitynet.experiments.report.summary import summarize_results
from viralitynet.experiments.verdict import Verdict
from viralitynet.posts.options import Reading
from viralitynet.reporting.intervals import Estimate
from viralitynet.reporting.table_format import TEXT, ReportTable
from viralitynet.simulate import simulate

MARKUP = r"=1 <script>alert(1)</script> $\frac{a$ 50% &amp; \input{x}_#"
COMMUNITY, TERM = r"_$\bad{$<b>&", r"<i>$x^{$ 50% 東京"


@pytest.fixture(scope="module")
def study_run(tmp_path_factory, cli_process):
    """A study of 50 communities with markup in its text, killed in its eighth run and resumed."""
    directory = tmp_path_factory.mktemp("study")
    dataset = simulate(1500, 120, communities=50)
    posts = dataset.posts.with_columns(
        pl.col("subreddit").replace("headlines", COMMUNITY), title=MARKUP + " " + dataset.truth["topic"]
    )
    posts.write_parquet(directory / "posts.parquet")
    trends = Trends.from_views(dataset.views).table
    trends.with_columns(term=TERM + pl.col("term")).write_parquet(directory / "trends.parquet")
    out = directory / "out"
    arguments = ["study", directory / "posts.parquet", "--trends", directory / "trends.parquet", "--out", out]
    arguments += ["--encoder", MINILM, "--epochs", 1, "--seeds", 2, "--min-score", 10, "--json"]

    command = [sys.executable, "-m", "viralitynet", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log_lines = []
        for line in process.stderr:
            log_lines.append(line)
            if line.startswith("Run 8 of"):
                process.kill()
    mtimes = {path: path.stat().st_mtime_ns for path in (out / STUDY_MARKER).glob("*.npz")}
    assert not (out / "report.html").exists()
    resumed = cli_process(*arguments)
    return SimpleNamespace(
        out=out,
        arguments=arguments,
        log="".join(log_lines),
        mtimes=mtimes,
        resumed=resumed,
        results=resumed.json,
    )


def test_study_resumes_without_repeating_finished_runs(study_run):
    assert re.search(r"28 networks need about \d+:\d\d:\d\d.*\nRun 1 of 40", study_run.log)
    cached_count = len(study_run.mtimes)
    assert cached_count >= 3
    assert len(re.findall(r"Run \d+ of", study_run.resumed.stderr)) == 40 - cached_count
    assert {path: path.stat().st_mtime_ns for path in study_run.mtimes} == study_run.mtimes


def test_ablation_table_matches_predictions(study_run):
    assert json.loads((study_run.out / "results.json").read_bytes()).items() <= study_run.results.items()
    table, scores = pl.read_csv(study_run.out / "tables/table1.csv"), study_run.results["splits"]["random"]
    for row, model in enumerate(["text_only", "text_year", "text_trends", "full", "placebo"]):
        predictions = pl.read_csv(study_run.out / f"predictions/random-{model}.csv")
        by_seed = [
            (
                metrics.average_precision_score(predictions["viral"], score),
                metrics.roc_auc_score(predictions["viral"], score),
                metrics.f1_score(predictions["viral"], score >= threshold),
            )
            for score, threshold in zip(predictions.select("^score_.*$"), scores["thresholds"], strict=True)
        ]
        assert table.select("AUC-PR", "AUC-ROC", "F1").row(row) == pytest.approx(np.mean(by_seed, axis=0))
    assert table["AUC-PR"].n_unique() >= 7  # within one year, Text + Year may equal Text Only
    assert table["Gain over Text Only"][3] == pytest.approx(table["AUC-PR"][3] - table["AUC-PR"][0])
    assert table["simulated"].all()


def test_verdict_gain_matches_forward_predictions(study_run):
    def compute_auc_pr(model):
        folds = pl.read_csv(study_run.out / f"predictions/forward-{model}.csv").partition_by("fold")
        values = [
            metrics.average_precision_score(
                fold["viral"], logit(fold.select("^score_.*$").to_numpy()).mean(1)
            )
            for fold in folds
        ]
        return np.average(values, weights=[fold["viral"].sum() for fold in folds])

    expected = compute_auc_pr("full") - compute_auc_pr("text_year")
    assert study_run.results["verdict"]["over_text_year"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize(("random_answer", "expected"), [("help", True), ("do not help", False)])
def test_summary_mentions_random_split_that_disagrees(no_effect_results, random_answer, expected):
    gain = Estimate(0.02, 0.01, 0.03, 0.005) if expected else Estimate(0, -0.001, 0.001, 0.0005)
    verdict = Verdict(random_answer, "", over_text_year=gain)
    summary = summarize_results(msgspec.structs.replace(no_effect_results, random_split_verdict=verdict))
    assert (
        "random split disagrees: there, the full model changes AUC-PR by +0.0200"
        in " ".join(summary.paragraphs)
    ) == expected


@pytest.fixture(scope="module")
def no_effect_results(tmp_path_factory):
    """A study in which the topic determines the label, so that trends have nothing to add."""
    dataset = simulate(2000, 120, effect=0, communities=1)
    topic = dataset.truth["topic"]
    posts = dataset.posts.with_columns(title=topic, selftext=pl.lit(""), hit=topic.is_in(["space", "food"]))
    config = Config.paper(encoder=STATIC_ENCODER, label="hit", epochs=4)
    return study(posts, Trends.from_views(dataset.views), tmp_path_factory.mktemp("null"), config, quick=True)


def test_study_answers_do_not_help_without_effect(no_effect_results):
    assert no_effect_results.splits["forward"].models["text_year"]["auc_pr"].value > 0.99
    assert no_effect_results.verdict.answer == "do not help"
    assert summarize_results(no_effect_results).headline.startswith("Trends do not help")


def test_label_stability_matches_pandas(study_run):
    posts = pl.read_parquet(study_run.arguments[1]).filter(~pl.col("removed")).to_pandas()

    def compute_labels(beta):
        engagement = posts.score + beta * posts.num_comments
        return (engagement > engagement.groupby(posts.subreddit).transform("quantile", 0.9)) & (
            posts.score >= 10
        )

    for row in study_run.results["label_stability"]:
        assert row["jaccard"] == pytest.approx(
            metrics.jaccard_score(compute_labels(0.3), compute_labels(row["beta"]))
        )


def test_misclassifications_start_with_extreme_scores(study_run):
    predictions = pl.read_csv(study_run.out / "predictions/random-full.csv")
    diagnostics = study_run.results["diagnostics"]
    assert (
        diagnostics["false_positives"][0]["raw_score"]
        == predictions.filter(viral=False)["score_seed_42"].max()
    )
    assert (
        diagnostics["false_negatives"][0]["raw_score"]
        == predictions.filter(viral=True)["score_seed_42"].min()
    )


def test_figures_and_tables_escape_markup(study_run):
    def read_svg_texts(name):
        return list(ElementTree.parse(study_run.out / f"figures/{name}.svg").getroot().itertext())

    assert COMMUNITY in read_svg_texts("figure9-tsne")
    assert any(text.startswith(COMMUNITY) for text in read_svg_texts("figure4-communities"))
    assert any(text.startswith(TERM) for text in read_svg_texts("timeline"))
    for figure in (study_run.out / "figures").glob("*.svg"):
        assert "Simulated data" in read_svg_texts(figure.stem)
        assert figure.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    latex = (study_run.out / "tables/false-positives.tex").read_text(encoding="utf-8")
    assert r"\$\textbackslash{}frac\{a\$ 50\% \&amp; \textbackslash{}input\{x\}\_\#" in latex
    assert pl.read_csv(study_run.out / "tables/false-positives.csv")["Title"][0].startswith("'" + MARKUP)


def test_to_latex_escapes_leading_bracket_and_star():
    latex = (
        ReportTable("T", "", {"Title": TEXT}, [["[OC] a\n\nb"], ["*c"]]).to_latex(simulated=False).decode()
    )
    assert "{[}OC{]} a b \\\\\n{*}c \\\\\n" in latex


def test_report_is_self_contained_and_fits_phone(study_run):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((study_run.out / "report.html").as_uri(), timeout=180_000)
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        figure_count = len(list(study_run.out.glob("figures/*.svg")))
        assert figure_count >= 13
        are_loaded = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert are_loaded == [True] * figure_count
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("Math.max(...[...document.images].map(image => image.x + image.width))") <= 360
        assert page.locator("script, td *").count() == 0
        assert MARKUP in page.inner_text("#table-false-positives")
        assert "trends.parquet, 1 to 7 days before" in page.inner_text("#verdict")
        assert "Simulated data" in page.inner_text("header")
        assert study_run.results["data"]["fingerprints"]["posts"] in page.inner_text("#table-record")
        assert page.locator("figure[id^=table]").count() == len(list(study_run.out.glob("tables/*.tex")))


def test_forecast_study_scores_as_predictor_with_two_periods_and_no_placebo(tmp_path):
    dataset, config = simulate(3000, 40, communities=1), Config.forecast(encoder=STATIC_ENCODER)
    # From halfway on, the archive keeps many removed posts.
    row, trends = pl.int_range(pl.len()), Trends.from_views(dataset.views)
    posts = dataset.posts.with_columns(removed=(row >= 1500) & (row % 3 == 0))
    results = study(posts, trends, tmp_path, config, quick=True)
    assert list(results.splits) == ["forward"]
    assert list(results.splits["forward"].models)[:3] == ["forecast_no_trends", "forecast", "base_rate"]
    assert results.verdict.over_placebo is None
    expected = "do not help" if results.verdict.over_text_year.high < 0.003 else "cannot tell"
    assert results.verdict.answer == expected
    period_sizes = [verdict.evidence.posts for verdict in results.period_verdicts.values()]
    assert (len(period_sizes), sum(period_sizes)) == (2, results.verdict.evidence.posts)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "The verdict in each period" in page
    assert "against the forecast without trends" in page

    posts, sizes = posts.filter(~pl.col("removed")), results.data.forward_folds[0].sizes
    labeled_count = sizes["train"] + sizes["validation"]
    for model, model_trends in (("forecast", trends), ("forecast_no_trends", None)):
        actual = pl.read_csv(tmp_path / f"predictions/forward-{model}.csv").filter(fold=1)
        predictor = Predictor(config).fit(posts[:labeled_count], model_trends)
        predictor = predictor.updated(history=posts[labeled_count:])
        expected = predictor.predict(posts.join(actual, on="id", how="semi", maintain_order="left"))
        np.testing.assert_allclose(actual["score_seed_42"], expected["probability"], atol=1e-4)


def test_study_without_trends_uses_own_label_and_features(cli, tmp_path):
    rng, posts = np.random.default_rng(0), simulate(1500, 90, communities=2).posts.filter(removed=False)
    budget = rng.normal(size=len(posts))
    posts = posts.select("id", "title", "subreddit", "created_utc", "simulated").with_columns(
        budget=budget, hit=2 * budget + rng.logistic(size=len(posts)) > 2
    )
    posts.write_csv(tmp_path / "posts.csv")
    arguments = ["study", tmp_path / "posts.csv", "--out", tmp_path / "out", "--quick", "--epochs", 1]
    arguments += ["--encoder", STATIC_ENCODER, "--label", "hit", "--feature", "budget", "--json"]
    results = cli(*arguments).json
    assert (results["verdict"]["answer"], results["alignment"]) == ("cannot tell", None)
    assert list(results["splits"]["forward"]["models"]) == [
        "text_only",
        "text_year",
        "base_rate",
        "tfidf",
        "lightgbm",
    ]
    assert results["importance"]["groups"][0]["name"] == "budget"
    for split in ("forward", "random"):
        predictions = pl.read_csv(
            tmp_path / f"out/predictions/{split}-text_year.csv", schema_overrides={"id": pl.String}
        )
        assert (
            predictions["viral"].to_list()
            == predictions.join(posts, on="id", maintain_order="left")["hit"].to_list()
        )
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Without trends, this study cannot tell" in page
    assert "relies on <b>budget" in page
    assert 'id="alignment"' not in page
    result = cli(*arguments, "--shift", 40)
    assert (result.code, "--shift needs --trends" in result.stderr) == (2, True)


def test_study_rejects_foreign_or_locked_directory(study_run, cli, tmp_path):
    (tmp_path / "report.html").write_text("user data")
    result = cli(*study_run.arguments, "--out", tmp_path)
    assert (result.code, "is not a study" in result.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user data"]
    with FileLock(study_run.out / STUDY_MARKER / "lock"):
        result = cli(*study_run.arguments)
    assert (result.code, "Another study" in result.stderr) == (2, True)


def test_write_output_files_removes_only_stale_study_files(tmp_path):
    write_output_files(tmp_path, [("tables/old.csv", b"1"), ("tables/both.csv", b"1")])
    (tmp_path / "tables/user.csv").write_text("user data")
    write_output_files(tmp_path, [("tables/both.csv", b"2")])
    assert {path.name: path.read_text() for path in tmp_path.glob("tables/*")} == {
        "both.csv": "2",
        "user.csv": "user data",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-score", 10**9], "--min-score"),
        (["--shift", 27], "28 days"),
        (["--seeds", 0], "--seeds"),
        (["--encoder", "./no/such/directory"], "no/such/directory"),
    ],
)
def test_study_rejects_invalid_options_before_writing(study_run, cli, tmp_path, options, message):
    result = cli(*study_run.arguments, "--out", tmp_path / "out", *options)
    assert (result.code, message in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_study_filters_posts_loaded_from_paths(study_run, tmp_path):
    posts_path, trends_path = study_run.arguments[1], study_run.arguments[3]
    posts = pl.read_parquet(posts_path).filter(removed=False, subreddit="chatter")
    dates = pl.from_epoch(posts["created_utc"]).dt.date()
    since, config = dates[len(dates) // 2], Config.paper(min_score=10**9)
    with pytest.raises(InputError) as error:
        study(
            [posts_path],
            trends_path,
            tmp_path,
            config,
            since=str(since),
            reading=Reading(subreddits=("chatter",)),
        )
    assert error.value.code == "too_few_viral_posts"
    assert error.value.values["post_count"] == (dates >= since).sum()


def test_study_rejects_date_range_for_table(dataset, trends, tmp_path):
    with pytest.raises(InputError) as error:
        study(dataset.posts, trends, tmp_path, since="2021-01-01")
    assert error.value.code == "date_range_on_table"
