"""No preset reads the text that Hacker News moderators add under a successful link."""

from viralitynet.config import Config
from viralitynet.posts.audit import select_usable_posts

ADDED_TEXT = "Related: https://example.org/archive"


def test_usable_posts_lack_moderator_text_under_any_community_name():
    titles = ["A comet", "Show HN: A comet"]
    posts = [
        {
            "title": f"{titles[index % 2]} {index}",
            "selftext": ADDED_TEXT,
            "url": f"https://example.org/{index}",
            "subreddit": "tech",
            "platform": "hackernews" if index % 4 < 2 else "reddit",
            "created_utc": 1_600_000_000 + 3601 * index,
            "score": index * 7 % 300,
        }
        for index in range(400)
    ]
    usable, _ = select_usable_posts(posts, config=Config.paper())
    assert usable["selftext"].to_list() == ["", ADDED_TEXT, ADDED_TEXT, ADDED_TEXT] * 100


def test_paper_model_ignores_moderator_text(paper_model):
    post = {"title": "A comet", "url": "https://example.org/comet", "created_utc": 1_632_000_000}
    plain, annotated, on_reddit = paper_model.predict(
        [
            post | {"platform": platform, "selftext": body}
            for platform, body in (("hackernews", ""), ("hackernews", ADDED_TEXT), ("reddit", ADDED_TEXT))
        ]
    )["raw_score"]
    assert abs(plain - annotated) < 1e-6 < abs(plain - on_reddit)
