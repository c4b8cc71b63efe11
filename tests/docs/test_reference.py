"""The pages agree with the product: their links, options and keys. Nothing is run."""

import ast
import re
from pathlib import Path

import pytest

from jdepth import spec
from jdepth.cli import spec_options
from jdepth.cli.main import COMMANDS
from tests.conftest import CHECKOUT
from tests.docs import commands, pages

each_page = pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
EVERYTHING = "\n".join(page.read_text("utf-8") for page in pages.PAGES)
KEYS = dict(spec.flatten(spec.defaults()))
OPTION = re.compile(r"(?<![\w-])--(?!spec\.)[a-z][a-z0-9-]*(?![\w-])")
KEY = re.compile(r"--spec\.([a-z][a-z0-9_.]*)(?![\w.])")


def check(example, whole):
    """A whole command must parse. Of a synopsis or a mention, the options must exist."""
    if example.text.startswith("make "):
        assert f"\n{example.words[1]}:" in (CHECKOUT / "Makefile").read_text(), example.text
    if not (found := commands.split(example.words)) or not found[1] or found[1][0].startswith("--help"):
        return
    program, arguments = found
    name = arguments[0] if program == "jdepth" else program
    if name in ("COMMAND", "--version"):
        return
    assert set(OPTION.findall(" ".join(arguments))) <= commands.options(name), example.text
    assert set(KEY.findall(example.text)) <= set(KEYS), example.text
    if whole:
        parser, rest = commands.parser_of(program, arguments)
        parsed = parser.parse_args(rest)
        if name == "run" and parsed.spec.parent in (Path(), Path("specs")):
            config = spec.load(parsed.spec)
            spec_options.apply(config, spec_options.parse(parser, arguments[1:])[1])
            spec.resolve(config)


@each_page
def test_commands_parse(page):
    for example in pages.examples(page):
        if example.language == "shell":
            check(example, whole=not example.is_synopsis)
    for example in pages.quoted_commands(page):
        check(example, whole=False)


def test_each_bundled_spec_starts_with_its_command():
    for path in (CHECKOUT / "specs").glob("[!_]*.py"):
        command = ast.get_docstring(ast.parse(path.read_text())).split("\n\n")[1].partition("&&")[0]
        assert re.match(rf"(jdepth run --spec|make) {path.stem}\b", command), path
        check(pages.Example("shell", command), whole=True)


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", pages.prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in pages.anchors(target), link


def test_the_readme_leads_to_every_page():
    readme, *others = pages.PAGES
    assert [page.name for page in others if f"(docs/{page.name}" not in readme.read_text("utf-8")] == []


@pytest.mark.parametrize("command", [*COMMANDS, "run.py"])
def test_every_option_has_help_and_is_documented(command):
    assert [
        action.dest for action in commands.actions()[command] if not (action.help or action.choices)
    ] == []
    assert commands.options(command) - {"--help"} - set(OPTION.findall(EVERYTHING)) == set()
    assert f"jdepth {command}" in EVERYTHING or command == "run.py"


@each_page
def test_the_options_and_keys_in_sentences_exist(page):
    known = {option for command in commands.actions() for option in commands.options(command)}
    spans = re.findall(r"`([^`]+)`", pages.prose(page))
    assert set(KEY.findall(" ".join(spans))) <= set(KEYS)
    named = {option for span in spans if span.startswith("--") for option in OPTION.findall(span)}
    benchmarks = "".join(path.read_text() for path in (CHECKOUT / "benchmarks").glob("*.py"))
    assert {option for option in named - known if f'"{option}"' not in benchmarks} == set()


def test_every_key_is_documented_in_its_section():
    def section(page, heading):
        return (CHECKOUT / "docs" / page).read_text("utf-8").partition(heading)[2].partition("\n### ")[0]

    data = section("specs.md", "### source and target")
    places = {name: section("specs.md", f"### {name}\n") for name in ("model", "pretrain", "adapt")}
    places |= {"source": data, "target": data, "distill": (CHECKOUT / "docs/lidar.md").read_text("utf-8")}
    for key in KEYS:
        part, _, name = key.rpartition(".")
        assert f"`{key}`" in EVERYTHING or f"`{name}`" in places.get(part, ""), key
