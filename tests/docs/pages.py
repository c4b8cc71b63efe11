"""The README and the docs, and the examples in them."""

import dataclasses
import re
import shlex

from tests.conftest import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.S | re.M)
_COMMAND = re.compile(r"(\S*/)?(jdepth|python3?|make) ")


@dataclasses.dataclass(frozen=True)
class Example:
    """One command, or one block in a `language` other than the shell's."""

    language: str
    text: str

    @property
    def words(self):
        return shlex.split(self.text, comments=True)

    @property
    def is_synopsis(self):
        """It shows a command's form, with optional parts in brackets."""
        return bool(re.search(r" \[|\.\.\.", self.text.partition(" #")[0]))


def examples(page):
    """In the page's order. Every line of a `bash` block is a command; in a plain one, those that look so."""
    for language, text in FENCED.findall(page.read_text("utf-8")):
        if language not in ("", "text", "bash"):
            yield Example(language, text)
            continue
        for line in filter(str.strip, re.sub(r"\\\n|\n +(?=[\[(]|--)", " ", text).splitlines()):
            if language == "bash" or _COMMAND.match(line):
                yield Example("shell", line.strip())


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def quoted_commands(page):
    """Those inside sentences, which need not be whole."""
    spans = (" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page)))
    return [Example("shell", span) for span in spans if _COMMAND.match(span)]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
