"""Entry point: picks a command, imports only that one, and turns mistakes into short messages."""

import argparse
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import jdepth
from jdepth.errors import UserError, suggestion
from jdepth.stages import process

# Each names a module of this package that has `main(parser, argv)`.
COMMANDS = {
    "adapt": "Adapt a model to your own frames, video or bag, without labels.",
    "predict": "Write depth in metres for an image, a folder, a video or a bag.",
    "check": "Say what a recording or a data set holds, and what is wrong with it.",
    "scale": "Fit one scale to a few known distances or to LiDAR, and save it in a model.",
    "evaluate": "Score a model on a data set with measured depth.",
    "export": "Write a checked ONNX model and its runner, for a Jetson or any other machine.",
    "doctor": "Say what this machine or board can run, and how to fix what it cannot.",
    "run": "Pretrain, adapt and evaluate as a spec says.",
    "import": "Make a model folder from the PyTorch weights that Hornauer et al. 2021 released.",
    "vmap": "Score a video object detector by the objects it finds (VmAP), beside frame mAP.",
    "realtime": "Score detectors at the rate at which a device can run them.",
    "trigger": "Replay or run ultrasonic triggering of a camera, and weigh energy against recall.",
}
_EXAMPLE = (
    "For example: jdepth predict street photo.jpg --out depth. `jdepth COMMAND --help` has the options."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, in place of the whole usage."""
        advice = f"See {self.prog} --help."
        if unknown := re.match(r"unrecognized arguments: (--[\w-]+)", message):
            known = set(re.findall(r"--[\w-]+", self.format_usage())) - {unknown[1]}
            advice = suggestion(unknown[1], known) or advice
        self.exit(2, f"{self.prog}: {message.rstrip('.')}. {advice}\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    name, parser = _command(argv[:1])
    process.collect_garbage_seldom()
    warnings.filterwarnings("ignore", module="PIL")  # What matters about an image becomes a UserError.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has every character.
    try:
        with process.reporting():
            importlib.import_module(f"jdepth.cli.{name}").main(parser, argv[1:])
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"jdepth {name}: {process.explained(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"jdepth {name}: interrupted.", file=sys.stderr)
        return process.INTERRUPTED
    return 0


def _command(first: list[str]) -> tuple[str, argparse.ArgumentParser]:
    parser = _Parser(prog="jdepth", description=jdepth.__doc__, epilog=_EXAMPLE)
    parser.add_argument("--version", action="version", version=f"jdepth {jdepth.__version__}")
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {
        name: choices.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in COMMANDS.items()
    }
    if not first:
        parser.exit(2, parser.format_help())
    first = ["--help"] if first == ["help"] else first
    if first[0] not in COMMANDS and not first[0].startswith("-"):
        advice = suggestion(first[0], COMMANDS) or f"Choose from {', '.join(COMMANDS)}."
        parser.exit(2, f"jdepth: there is no command {first[0]}. {advice}\n")
    name = parser.parse_args(first).command
    return name, commands[name]
