"""`relevance`, `title_flag` and the notes on a draft's title, community and author."""

import re
from itertools import product
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from viralitynet import Config, Predictor
from viralitynet.config import STATIC_ENCODER
from viralitynet.embeddings.encoder import Encoder
from viralitynet.features.inputs import TextEmbeddings
from viralitynet.models.relevance import coherence
from viralitynet.models.relevance.model import RelevanceModel
from viralitynet.models.relevance.topics import TopicProfile, normalize_rows
from viralitynet.models.serialization import ModelFiles, read_model, write_model
from viralitynet.posts.read import normalize_posts
from viralitynet.predictor.state import open_encoder

MODELS = Path(__file__).parents[1] / "released" / "format1"
TEMPLATES = {
    "guns": (
        ("Cleaning", "Reviewing", "Shooting", "Buying", "Zeroing", "Carrying"),
        ("my first rifle", "a 9mm pistol", "an old shotgun", "a revolver", "a hunting carbine"),
        ("at the range", "with new ammo", "with a scope", "in a holster"),
    ),
    "politics": (
        ("The senator", "The candidate", "Congress", "The governor", "The president", "Her campaign"),
        ("hides tax returns", "debates the budget", "loses the election", "backs a tax bill", "faces voters"),
        ("in Iowa", "before the primary", "after a poll", "despite Republicans"),
    ),
}
CAKE, TAXES = "Chocolate cake recipe with vanilla frosting", "Candidate refuses to release his tax returns"


def build_posts(titles_by_community):
    rows = [
        {"title": title, "subreddit": name}
        for name, titles in titles_by_community.items()
        for title in titles
    ]
    return normalize_posts(rows).sample(fraction=1, shuffle=True, seed=0)


def assess(model, encoder, titles, community):
    posts = normalize_posts([{"title": title, "subreddit": community} for title in titles])
    return model.assess(posts, TextEmbeddings.encode(posts, encoder, store=False))


@pytest.fixture(scope="module")
def encoder():
    return Encoder(STATIC_ENCODER)


@pytest.fixture(scope="module")
def model(encoder):
    titles = {name: list(map(" ".join, product(*parts))) for name, parts in TEMPLATES.items()}
    return RelevanceModel.fit(build_posts(titles), encoder, seed=0)


@pytest.fixture(scope="module")
def predictor():
    return Predictor.load(MODELS / "forecast")


@pytest.fixture(scope="module")
def draft(predictor):
    post = predictor.model.history.table.select("title", "subreddit", "created_utc").row(-1, named=True)
    return post | {"created_utc": post["created_utc"] + 1}


def test_relevance_separates_topics(model, encoder):
    titles = ["Which ammo is best for a deer rifle?", TAXES, CAKE]
    assert assess(model, encoder, titles, "guns").flags == [None, "off_topic", "off_topic"]
    assert assess(model, encoder, titles, "politics").flags == ["off_topic", None, "off_topic"]
    assert assess(model, encoder, titles, "nowhere").flags == [None, None, "off_topic"]


def test_rank_communities_suggests_only_those_that_fit(model, encoder):
    ranking = model.rank_communities(TAXES, ["guns", "politics"], encoder)
    assert ranking.select("subreddit", "fits").rows() == [("politics", True), ("guns", False)]
    for title in (CAKE, "the of and to a in", "\u2060"):
        assert not model.rank_communities(title, ["guns", "politics"], encoder)["fits"].any()


def test_spam_does_not_make_a_community_fit(encoder):
    titles = [*map(" ".join, product(*TEMPLATES["guns"]))] + ["Chocolate cake with vanilla icing"] * 4
    model = RelevanceModel.fit(build_posts({"guns": titles}), encoder, seed=0)
    assert model.rank_communities(CAKE, ["guns"], encoder).select("title_flag", "fits").row(0) == (
        None,
        False,
    )


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("to the of and to a in that is to for the of to", "nonsense"),
        ("asdf qwer zxcv", "nonsense"),
        ("sdkfj hweiur xmcnv lkjsdf", "nonsense"),
        ("tax tax tax tax", "nonsense"),
        ("?!?!", "nonsense"),
        ("El presidente anuncia nuevos impuestos", "unknown_language"),
        ("Bundesregierung beschließt neues Gesetz", "unknown_language"),
        ("Президент повышает налоги", "unknown_language"),
        ("Senator\u2019s tax bill: to vote or not to vote", None),
    ],
)
def test_malformed_title_has_flag_and_low_relevance(model, encoder, title, expected):
    assessment = assess(model, encoder, [title], "politics")
    assert assessment.flags == [expected]
    assert assessment.relevance[0] <= {"nonsense": 0, "unknown_language": 0.1, None: 1}[expected]


def test_english_title_of_unknown_names_is_no_other_language(model, encoder):
    title = "Zbigniew Brzezinski and Volodymyr Zelenskyy debate"
    assert assess(model, encoder, [title], "politics").flags != ["unknown_language"]


def test_language_of_training_posts_is_known(encoder):
    parts = (
        ("El gobierno", "La alcaldesa", "El senado", "Los vecinos", "La empresa"),
        ("anuncia", "rechaza", "aprueba", "pide"),
        ("nuevos impuestos", "otra huelga", "más viviendas"),
    )
    model = RelevanceModel.fit(build_posts({"es": map(" ".join, product(*parts))}), encoder, seed=0)
    titles = ["El senado aprueba nuevos impuestos hoy", "Government announces higher taxes"]
    assert assess(model, encoder, titles, "es").flags == [None, "unknown_language"]


def test_natural_text_calibrates_relevance_and_detects_word_salad(tmp_path, monkeypatch):
    """The Python reference is natural text that every installation has."""
    monkeypatch.setattr(coherence, "_MIN_DISTINCT_WORDS", 1000)
    phrases = re.findall(r"\b[a-z]+(?: [a-z]+){7}\b", " ".join(" ".join(topics.values()).lower().split()))
    titles = np.random.default_rng(0).permutation(sorted(set(phrases)))[:1700].tolist()
    own_titles, titles = titles[:200], titles[200:]
    encoder = open_encoder(Config.forecast().encoder, Config.forecast())
    RelevanceModel.fit(build_posts({"python": titles}), encoder, seed=0).save(files := ModelFiles())
    write_model(files, tmp_path / "model")
    model = RelevanceModel.load(read_model(tmp_path / "model"))

    own = assess(model, encoder, own_titles, "python")
    assert own.relevance.mean() == pytest.approx(0.5, abs=0.12)
    assert own.flags.count(None) > 0.92 * len(own_titles)
    words, rng = " ".join(titles).lower().split(), np.random.default_rng(1)
    salads = [" ".join(rng.choice(words, 7)) for _ in range(100)]
    assert assess(model, encoder, salads, "python").flags.count("nonsense") > 50


@pytest.mark.parametrize("name", ["forecaster", "paper_model"])
def test_predict_gives_same_relevance_as_compute_relevance(name, dataset, request):
    predictor, title = request.getfixturevalue(name), dataset.posts["title"][-1]
    expected = predictor.compute_relevance(title).drop("fits")
    actual = predictor.predict([{"title": title, "subreddit": name} for name in expected["subreddit"]])
    assert len(expected) == dataset.posts["subreddit"].n_unique()
    assert_frame_equal(actual.select(expected.columns), expected, abs_tol=1e-3)


def test_format_1_models_flag_what_their_data_allows(predictor, draft):
    titles = [draft["title"], "Conjugating irregular Latin verbs in the subjunctive", "to the of and to a"]
    drafts = [draft | {"title": title} for title in titles]
    assert predictor.predict(drafts)["title_flag"].to_list() == [None, "off_topic", "nonsense"]
    paper_model = Predictor.load(MODELS / "paper")
    assert paper_model.predict(drafts).select("relevance", "title_flag").rows() == [
        (None, None),
        (None, None),
        (None, "nonsense"),
    ]
    assert paper_model.compute_relevance(CAKE)["fits"].all()


@pytest.mark.parametrize(("community", "limit"), [("space", 300), ("hackernews", 80)])
def test_predict_notes_title_over_platform_limit(predictor, draft, community, limit):
    titles = [draft["title"][:60].ljust(length, "!") for length in (limit, limit + 1)]
    scores = predictor.predict([draft | {"title": title, "subreddit": community} for title in titles])
    assert scores["title_flag"].eq_missing("too_long").to_list() == [False, True]
    assert f"limit of {limit} characters" in scores["note"][1]


@pytest.mark.parametrize("title", ["\u200b", "\u200d \u2060", "\u3164", "\u2800\u00ad\ufe0f"])
def test_invisible_title_affects_only_its_row(predictor, draft, title):
    scores = predictor.predict([draft, draft | {"title": title}])
    assert (
        scores["probability"].is_null().to_list() == scores["relevance"].is_null().to_list() == [False, True]
    )
    assert scores["title_flag"].to_list() == [None, None]
    assert "blank" in scores["note"][1]


def test_predict_suggests_name_for_mistyped_community(predictor, draft):
    name = max(predictor.model.metadata.communities, key=len)
    notes = predictor.predict([draft | {"subreddit": other} for other in (name[1:], "zzz", name)])["note"]
    assert notes.fill_null("").str.contains(f"Did you mean '{name}'").to_list() == [True, False, False]


def test_predict_notes_unknown_author_of_draft_only(forecaster, dataset):
    post = dataset.posts.filter(~pl.col("removed")).drop_nulls("author").row(-1, named=True)
    draft = {name: post[name] for name in ("title", "subreddit")} | {"created_utc": post["created_utc"] + 1}
    drafts = [draft | {"author": name} for name in (post["author"], f"u/{post['author']}", None, "stranger")]
    scores = forecaster.predict([*drafts, draft | {"author": "stranger", "id": "abc"}])
    has_note = scores["note"].fill_null("").str.contains("Unknown author")
    assert has_note.to_list() == [False, False, False, True, False]
    assert scores["probability"][0] == pytest.approx(scores["probability"][1])


def test_atypical_title_is_off_topic_only_if_all_communities_together_reject_it():
    rng, lengths = np.random.default_rng(0), np.full(400, 70)

    def sample_vectors(axis):
        return normalize_rows((rng.normal(size=(400, 64)) + 8 * np.eye(64)[axis]).astype(np.float32))

    community, unrelated = (TopicProfile.fit([sample_vectors(axis)], lengths) for axis in (0, 1))
    views = [sample_vectors(0)]
    accepted, rejected = (
        RelevanceModel(profiles={"guns": community, "": pooled})._compute_relevance("guns", views, lengths)
        for pooled in (community, unrelated)
    )
    is_atypical = accepted < 0.1
    assert (accepted[is_atypical] > 0.01).sum() >= 5
    assert (rejected[is_atypical] < 0.01).mean() > 0.8
    assert (rejected[~is_atypical] == accepted[~is_atypical]).all()
