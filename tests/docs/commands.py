"""What the commands accept, found by starting them and stopping before they act."""

import argparse
import functools
from pathlib import Path
from unittest import mock

from jdepth.cli.main import COMMANDS, main
from jdepth.onboard import command as runner


class _StoppedError(Exception):
    """Carries the parser and what it was about to parse."""


def split(words):
    """The program and its arguments, or None if it is neither jdepth nor an export's runner."""
    first, *rest = (Path(words[0]).name, *words[1:])
    if first == "jdepth":
        return "jdepth", rest
    if rest[:2] in (["-m", "jdepth"], ["-m", "jdepth.run"]):
        return "jdepth", [*rest[1].split(".")[1:], *rest[2:]]
    if first.startswith("python") and rest[0].endswith("run.py"):
        return "run.py", rest[1:]
    return None


def stopped(start):
    """The parser that `start()` has filled when it first parses its own arguments, and those arguments."""
    parse_args = argparse.ArgumentParser.parse_args

    def stop(parser, arguments=None):
        if parser.prog == "jdepth":  # It only picks the command.
            return parse_args(parser, arguments)
        raise _StoppedError(parser, arguments)

    with mock.patch.multiple(argparse.ArgumentParser, parse_args=stop, parse_intermixed_args=stop):
        try:
            start()
        except _StoppedError as stopping:
            return stopping.args
    raise AssertionError("It parsed no arguments.")


def parser_of(program, arguments):
    return stopped(lambda: main(arguments) if program == "jdepth" else runner.main(Path(), arguments))


@functools.cache
def actions():
    """Every option and argument of each command, with those of its subcommands."""

    def of(parser):
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                yield from (inner for subparser in action.choices.values() for inner in of(subparser))
            elif action.dest != "help":
                yield action

    found = {name: list(of(parser_of("jdepth", [name])[0])) for name in COMMANDS}
    return found | {"run.py": list(of(parser_of("run.py", [])[0]))}


def options(command):
    return {"--help"} | {name for action in actions()[command] for name in action.option_strings}
