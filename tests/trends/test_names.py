"""Name matching against worked examples."""

import pytest

from viralitynet.trends.names import NameMatcher


@pytest.mark.parametrize(
    ("term", "title", "expected"),
    [
        ("Dolly Parton", "DOLLY PARTON dies", True),
        ("Dolly Parton", "dolly parton's library", True),
        ("Dolly Parton", "Parton and a dolly", False),
        ("Ratko Mladić", "Ratko Mladic is buried", True),
        ("Владимир Кличко", "Интервью: владимир кличко", True),
        ("Spider-Man: Brand New Day", "Spider Man - Brand New Day review", True),
        ("GPT-6", "GPT 6 is out", True),
        ("GPT-6", "GPT-6.5 is out", False),
        ("C++", "Why C is fast", False),
        ("C++", "Why C++ is fast", True),
        ("Moon", "Back to the Moon", True),
        ("Moon", "Over the moon in Moonachie", False),
        ("The Edge", "The edge of the map", False),
        ("Margaret Hamilton (software engineer)", "Margaret Hamilton on Apollo", True),
        ("Dark Matter (2024 TV series)", "A map of dark matter", False),
        ("Silo (series)", "Silo collapses in Iowa", False),
        ("2026", "The best of 2026", False),
        ("???", "What???", False),
    ],
)
def test_find_terms_matches_names(term, title, expected):
    assert NameMatcher([term]).find_terms(title) == ([0] if expected else [])


def test_find_terms_returns_overlapping_names_and_domain():
    matcher = NameMatcher(["Ontario", "Lake Ontario", "Lake Erie", "cbc.ca", "bbc.com"])
    assert matcher.find_terms("Lake Ontario, Ontario " * 5000, "cbc.ca") == [0, 1, 3]
