"""The tables of an importance report."""

from viralitynet.importance.analysis import ImportanceResults
from viralitynet.importance.effects import SegmentEffect
from viralitynet.reporting.intervals import Estimate
from viralitynet.reporting.table_format import COUNT, TEXT, ReportTable


def build_tables(results: ImportanceResults) -> dict[str, ReportTable]:
    """Return the tables by file name. Communities are numbered in the order of `results.communities`."""
    tables = {"importance-groups": build_group_table(results)} if results.groups else {}
    for number, community in enumerate(results.communities, start=1):
        if effects := [effect for effect in results.effects if effect.community == community]:
            tables[f"importance-community-{number}"] = build_effect_table(community, effects)
    return tables


def build_group_table(results: ImportanceResults) -> ReportTable:
    return ReportTable(
        "The importance of each feature group",
        "The loss of AUC-ROC on the test posts when the group is shuffled, with its interval.",
        {"Group": TEXT, "Importance": "+.3f", "What it holds": TEXT},
        [
            (group.name, Estimate(group.importance, group.low, group.high, 0), group.description)
            for group in results.groups
        ],
    )


def build_effect_table(community: str, effects: list[SegmentEffect]) -> ReportTable:
    return ReportTable(
        f"What does best and worst in {community}",
        "The difference from the viral rate of the community's other posts, in percentage points.",
        {"Kind": TEXT, "Name": TEXT, "Difference": "+.1f", "Viral %": ".1f", "Posts": COUNT},
        [
            (
                row.kind,
                row.name,
                Estimate(100 * row.effect, 100 * row.low, 100 * row.high, 0),
                100 * row.viral_rate,
                row.posts,
            )
            for row in effects
        ],
    )


def select_clearest_effects(results: ImportanceResults, community: str, count: int) -> list[SegmentEffect]:
    """Return the `count` effects in each direction whose intervals lie farthest from zero, best first."""
    effects = [effect for effect in results.effects if effect.community == community]
    best = sorted((effect for effect in effects if effect.low > 0), key=lambda effect: -effect.low)
    worst = sorted((effect for effect in effects if effect.high < 0), key=lambda effect: effect.high)
    return sorted(best[:count] + worst[:count], key=lambda effect: -effect.effect)
