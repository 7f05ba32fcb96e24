"""`viralitynet importance`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table
from typer import Option

from viralitynet.cli import options
from viralitynet.cli.output import build_table, print_result

app = typer.Typer()

_MAX_PRINTED_COMMUNITIES, _EFFECTS_PER_DIRECTION = 10, 5


@app.command()
def importance(
    model: options.Model,
    out: Annotated[Path | None, Option("--out", help="An .html file for the report, with figures.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what drives virality: features, phrases, topics, sites and hours."""
    from viralitynet.importance import check_report_path, compute_importance
    from viralitynet.importance.tables import build_effect_table, build_group_table, select_clearest_effects
    from viralitynet.io.write import check_not_input

    if out is not None:
        check_not_input(out, [model])
        check_report_path(out)
    result = compute_importance(model)
    results = result.results
    tables = [build_group_table(results)] if results.groups else []
    for community in list(results.communities)[:_MAX_PRINTED_COMMUNITIES]:
        if effects := select_clearest_effects(results, community, _EFFECTS_PER_DIRECTION):
            tables.append(build_effect_table(community, effects))

    prefix = "Simulated data. " if results.simulated else ""
    parts: list[str | Table] = [f"{prefix}Viral: {results.label}.", *results.notes]
    for table in tables:
        parts += [f"\n{table.title}. {table.note}", build_table(list(table.columns), table.format_rows())]
    parts.append(
        f"\nOf {results.comparisons:,} phrases, topics, sites and hours, the report lists "
        f"{len(results.effects):,} that differ clearly. The intervals hold together at 95%."
    )
    document = result.to_dict()
    if out is not None:
        result.write_html(out)
        document["out"] = str(out)
    parts.append(f"The report is {out}" if out else "Use --out FILE.html to write it.")
    print_result(document, as_json, *parts)
