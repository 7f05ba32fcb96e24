"""Each mark of a removed or pinned post is read."""

import pytest

from viralitynet.posts.read import normalize_posts

LATER, RESTORED = {"was_deleted_later": True}, {"was_initially_deleted": True}


@pytest.mark.parametrize("row_count", [1, 100])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"is_robot_indexable": False}, (True, False)),
        ({"is_robot_indexable": True, "banned_by": None}, (False, False)),
        ({"is_robot_indexable": None}, (False, False)),
        ({"banned_by": "mod_a"}, (True, False)),
        ({"selftext": "[ Removed by Reddit on account of the [content policy](/help). ]"}, (True, False)),
        ({"title": "[ Removed by moderator ]"}, (True, False)),
        ({"title": "[OC] Removed by Reddit"}, (False, False)),
        (
            {"removed_by_category": "automod_filtered", "is_robot_indexable": False, "_meta": RESTORED},
            (False, False),
        ),
        ({"removed_by_category": "reddit", "_meta": RESTORED | LATER}, (True, False)),
        ({"_meta": LATER}, (True, True)),
        ({"was_deleted_later": "TRUE"}, (True, True)),
        ({"_meta": LATER, "selftext": "[deleted]"}, (True, False)),
        ({"_meta": LATER, "removed_by_category": "moderator"}, (True, False)),
    ],
)
def test_normalize_posts_marks_removals(fields, expected, row_count):
    posts = normalize_posts([{"title": "Hi", **fields}] * row_count)
    assert posts.select("removed", "removed_later", "selftext").row(-1) == (*expected, "")
    assert normalize_posts(posts.to_dicts()).equals(posts)


@pytest.mark.parametrize("column", ["stickied", "Pinned", "is_sticky"])
def test_normalize_posts_marks_pinned_posts(column):
    posts = normalize_posts({"title": ["a", "b", "c"], column: ["True", "False", None]})
    assert posts["stickied"].to_list() == [True, False, False]
