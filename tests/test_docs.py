"""The documentation's examples run, its links resolve, and its reference covers the whole interface.

Every Python block runs, with mock services. Shell commands run in the tutorial and the guides, except for
those that `requires_service` selects. Those, and the shell commands of all other pages, are only parsed.
"""

import inspect
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

import viralitynet
from tests.mocks.internet import internet  # noqa: F401
from viralitynet.cli import app
from viralitynet.sources.load import is_feed

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
README, TUTORIAL = ROOT / "README.md", DOCS / "tutorial.md"
GUIDES, REFERENCE = sorted(DOCS.glob("guides/*.md")), sorted(DOCS.glob("reference/*.md"))
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PUBLIC_NAMES = [
    *viralitynet.__all__,
    "advice.week:week",
    "posts.read:Reading",
    "posts.read:convert_source_table",
    "posts.read:normalize_posts",
    "posts.read:read_source_table",
    "refresh:refresh",
    "simulate:simulate",
    "sources.fetch:Downloader",
    "triage.filters:PostFilter",
    "triage.queue:build_queue",
    "triage.queue:queue",
    "triage.scorecard:evaluate_alerts",
    "triage.votes:with_early_votes",
    "triage.watch:Watcher",
]


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def read_code_blocks(page):
    return CODE_BLOCK.findall(page.read_text(encoding="utf-8"))


def read_sections(page):
    """Map each heading's anchor, as GitHub derives it, to the text under it, without code blocks."""
    _, *parts = re.split(r"(?m)^#+ (.*)$", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")))
    anchors = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in parts[::2]]
    return dict(zip(anchors, parts[1::2], strict=True))


def split_commands(script):
    """Split a shell script into commands. A here-document stays with its command."""
    return re.findall(r"(?m)^.*<<'EOF'\n(?s:.*?)\nEOF$|^\S.*$", script.replace("\\\n", ""))


def parse_invocation(command):
    """Return the arguments of a `viralitynet` command, and the file redirected to its stdin or None."""
    match shlex.split(command, comments=True):
        case [_, *arguments, "<", stdin_path]:
            return arguments, stdin_path
        case [_, *arguments]:
            return arguments, None


def requires_service(arguments):
    """Whether a command downloads, serves until it is killed, or needs what such a command wrote."""
    return (
        arguments[0] in ("fetch", "serve") or "training.parquet" in arguments or any(map(is_feed, arguments))
    )


def iter_commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_commands(subcommand, (*path, name))


COMMANDS = dict(iter_commands())


def run_examples(page, cli, monkeypatch):
    """Run a page's blocks in order, in the current directory and one Python namespace."""
    namespace = {}
    for language, code in read_code_blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        elif language == "sh" and page in (TUTORIAL, *GUIDES):
            for command in split_commands(code):
                run_command(command, cli, monkeypatch)


def run_command(command, cli, monkeypatch):
    if not command.startswith("viralitynet "):
        subprocess.run(["sh", "-c", command], check=True)
        return
    arguments, stdin_path = parse_invocation(command)
    if not requires_service(arguments):
        with Path(stdin_path or os.devnull).open(encoding="utf-8") as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            result = cli(*arguments)
        assert result.code == 0, f"{command}\n{result.stderr}"


@pytest.fixture
def tutorial_directory(tmp_path_factory, cli, monkeypatch):
    """The files that the tutorial creates. The first test that needs them runs it."""
    directory = tmp_path_factory.getbasetemp() / "tutorial"
    if not (directory / "study" / "report.html").exists():
        directory.mkdir(exist_ok=True)
        monkeypatch.chdir(directory)
        run_examples(TUTORIAL, cli, monkeypatch)
    return directory


def test_tutorial_trains_a_model_that_beats_the_base_rate(tutorial_directory, cli):
    metrics = cli(
        "evaluate", tutorial_directory / "model", tutorial_directory / "later.parquet", "--json"
    ).json
    assert metrics["in_training_period"] == 0
    assert metrics["auc_pr"] > 2 * metrics["base_rate"]


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in (README, *GUIDES, *REFERENCE)
        if page in GUIDES or "python" in dict(read_code_blocks(page))
    ],
    ids=get_page_id,
)
def test_examples_run(page, tutorial_directory, dataset, tmp_path, cli, monkeypatch, request):
    request.getfixturevalue("internet").set_data(dataset.posts, dataset.views)
    shutil.copytree(tutorial_directory, tmp_path / "examples")
    monkeypatch.chdir(tmp_path / "examples")
    run_examples(page, cli, monkeypatch)


def test_shell_examples_use_valid_options(subtests):
    commands = {
        command
        for page in (README, TUTORIAL, *GUIDES, *REFERENCE)
        for language, code in read_code_blocks(page)
        for command in split_commands(code)
        if language == "sh" and command.startswith("viralitynet ")
    }
    assert commands
    for command in sorted(commands):
        with subtests.test(command):
            arguments, _ = parse_invocation(command)
            path = tuple(arguments[:2] if tuple(arguments[:2]) in COMMANDS else arguments[:1])
            COMMANDS[path].make_context(" ".join(path), arguments[len(path) :])


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))], ids=get_page_id)
def test_relative_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", "".join(read_sections(page).values())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in read_sections(target)):
            broken_links.append(link)
    assert broken_links == []


@pytest.mark.parametrize("path", [path for path in COMMANDS if path], ids=" ".join)
def test_command_reference_lists_exactly_the_options(path):
    sections = read_sections(DOCS / "reference" / "commands.md")
    text = sections["-".join(path)]
    text += "".join(sections[anchor] for anchor in re.findall(r"\(#([\w-]+-options)\)", text))
    text = text.replace("`watch --record`", "")  # join-votes names the command that writes its input
    names = [
        name for parameter in COMMANDS[path].params for name in parameter.opts + parameter.secondary_opts
    ]
    options = {name for name in names if name.startswith("-")}
    assert set(re.findall(r"--[a-z][\w-]*", text)) - {"--json"} == options - {"--json"}


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_python_reference_lists_all_parameters(name):
    target = pkgutil.resolve_name(f"viralitynet.{name}" if ":" in name else f"viralitynet:{name}")
    text = read_sections(DOCS / "reference" / "python-api.md")[target.__name__.lower()]
    assert set(inspect.signature(target).parameters) - set(re.findall(r"\w+", text)) == set()


def test_readme_links_every_page():
    links = set(re.findall(r"(?m)^\| \[.*?\]\((docs/[^)]+)\)", README.read_text(encoding="utf-8")))
    assert links == {get_page_id(page) for page in DOCS.rglob("*.md")}


def test_architecture_lists_the_enforced_layers():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    rows = re.findall(r"(?m)^\| (`.*?) \|", read_sections(DOCS / "architecture.md")["layers"])
    assert [set(re.findall(r"\w+", row)) for row in rows] == [
        set(layer.split(" | ")) for layer in reversed(layers)
    ]
