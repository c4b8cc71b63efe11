"""`jdepth trigger`: replays ultrasonic triggering of a camera, or runs it on a serial sensor."""

import argparse
import contextlib
import functools
import json
import math
import pkgutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jdepth.cli import detection_options as options
from jdepth.detection.energy import read_power
from jdepth.detection.example_walk import write_example
from jdepth.detection.live import run_live
from jdepth.detection.policy import POLICIES, Decision, Policy, Settings
from jdepth.detection.replay import Replay
from jdepth.detection.sensor import SENSORS
from jdepth.detection.walk import read_walk
from jdepth.errors import UserError
from jdepth.report import detection_text

_SETTINGS = {
    "trigger_m": "turn the camera on below this range",
    "release_margin_m": "the view is clear this much beyond it",
    "hold_s": "stay on until the view has been clear this long",
    "median_of": "filter over so many readings",
    "keep_alive_s": "look this often though nothing is in range; 0 for never",
    "silence_s": "turn the camera on after this long without a reading",
    "dark_below": "use infrared below this brightness",
    "light_margin": "go back to RGB this much above it",
    "camera_fps": "run the camera no faster than this",
}


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    example = action("example", "Write a simulated walk, to replay or to copy the layout from.")
    example.add_argument("folder", type=Path, metavar="DIR", help="a new folder")
    _add_replay_options(action("replay", "Compare policies on recorded walks."))
    _add_live_options(action("live", "Run a policy on a MaxBotix sensor."))
    args = parser.parse_args(argv)
    if args.action == "example":
        write_example(args.folder)
        print(f"Wrote a simulated walk to {args.folder}. Give it to `jdepth trigger replay`.")
        return
    settings = Settings(**options.given(args, **{name: name for name in _SETTINGS}))
    (_replay if args.action == "replay" else _live)(args, settings)


def _add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the trigger's settings").add_argument
    for name, summary in _SETTINGS.items():
        default = getattr(Settings(), name)
        summary += "" if default is None else f" (default: {default:g})"
        add(f"--{name.replace('_', '-')}", type=_setting_type(name), metavar="N", help=summary)


def _setting_type(name: str) -> Callable[[str], float]:
    return int if name == "median_of" else options.number


def _sweep(text: str) -> tuple[str, list[float]]:
    name, values = options.pair(text)
    name = name.replace("-", "_")
    return name, options.list_of(_setting_type(name))(values)


def _add_replay_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("walks", nargs="+", type=Path, metavar="WALK", help="a folder, or `example` for the simulated walk")
    add("--power", type=Path, metavar="FILE", help="measured powers (default: power.json in the first walk)")
    add("--min-recall", type=options.share, default=0.9, metavar="R", help="required (default: 0.9)")
    add("--policy", type=options.list_of(str), metavar="A,B", help=f"any of {', '.join(POLICIES)}")
    sweep = parser.add_mutually_exclusive_group().add_argument
    sweep("--sweep", type=_sweep, action="append", metavar="SETTING=N,N", help="in place of the usual sweep")
    sweep("--no-sweep", action="store_true", help="score the given settings only")
    add("--video-fps", type=options.number, metavar="F", help="for a walk without frames.csv")
    add("--iou", type=options.share, default=0.3, help="the overlap that a detection needs (default: 0.3)")
    _add_settings(parser)
    options.add_input_options(parser)
    options.add_output_options(parser)


def _add_live_options(parser: argparse.ArgumentParser) -> None:
    add, function = parser.add_argument, "MODULE:FUNCTION"
    add("port", metavar="PORT", help="such as /dev/ttyUSB0 or COM3")
    add("--policy", choices=POLICIES, default="triggered-rgb", help="default: triggered-rgb")
    add("--sensor", choices=SENSORS, default="hr", help="default: hr, four digits of millimetres")
    add("--on-change", metavar=function, help="gets each decision that changes the camera or the reason")
    add("--on-frame", metavar=function, help="gets the newest decision, again and again while a camera is on")
    add("--brightness", metavar=function, help="returns the brightness, for triggered-auto")
    add("--record", type=Path, metavar="FILE", help="save the readings as a walk's ranges.csv")
    add("--duration-s", type=options.number, default=math.inf, metavar="S", help="default: until Ctrl-C")
    add("--wait-for-port", action="store_true", help="treat a missing port as a silent sensor")
    add("--json", action="store_true", help="print each change as a line of JSON")
    _add_settings(parser)


def _replay(args: argparse.Namespace, settings: Settings) -> None:
    options.check_output(args, "trigger")
    read_truth = functools.partial(options.read_truth, args=args)
    read_camera = functools.partial(options.read_detections, args=args)
    with contextlib.ExitStack() as stack:
        folders = list(args.walks)
        if folders == [Path("example")] and not folders[0].exists():
            folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) / "example"]
            write_example(folders[0])
        walks = [read_walk(folder, args.video_fps, read_truth, read_camera) for folder in folders]
        power = read_power(args.power or folders[0] / "power.json")
    replay = Replay(walks, power, args.iou)
    sweep = {} if args.no_sweep else args.sweep and dict(args.sweep)
    results = {
        "walks": list(map(str, args.walks)),
        **replay.study(settings, args.policy, sweep, args.min_recall),
    }

    def page() -> str:
        from jdepth.report import trigger as report

        return report.render(results, replay)

    text = [*detection_text.trigger_sections(results), detection_text.trigger_verdict(results)]
    options.give_out(args, "trigger", results, text, page)


def _live(args: argparse.Namespace, settings: Settings) -> None:
    user_on_change, on_frame, brightness = (
        name and _load_function(name) for name in (args.on_change, args.on_frame, args.brightness)
    )

    def on_change(decision: Decision) -> None:
        range_m = None if decision.range_m == math.inf else decision.range_m
        if args.json:
            print(json.dumps(decision._replace(range_m=range_m)._asdict()), flush=True)
        else:
            at = "" if range_m is None else f" at {range_m:.2f} m"
            print(
                f"{decision.time_s:9.2f} s  camera {decision.camera or 'off':8}  {decision.reason}{at}",
                flush=True,
            )
        if user_on_change:
            user_on_change(decision)

    with contextlib.suppress(KeyboardInterrupt):  # That is how a run is ended.
        run_live(
            Policy(args.policy, settings),
            args.port,
            on_change,
            on_frame=on_frame,
            brightness=brightness,
            sensor=SENSORS[args.sensor],
            record=args.record,
            duration_s=args.duration_s,
            wait_for_port=args.wait_for_port,
        )


def _load_function(name: str) -> Any:
    """`name` is `package.module:function`, found from the working directory too, or `file.py:function`."""
    module, _, attribute = name.rpartition(":")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).resolve().parent, Path(module).stem
    sys.path.insert(0, str(folder))
    try:
        function = pkgutil.resolve_name(f"{module}:{attribute}")
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot load {name} ({error}). Write MODULE:FUNCTION or FILE.py:FUNCTION.") from None
    if not callable(function):
        raise UserError(f"{name} is not a function. Write MODULE:FUNCTION or FILE.py:FUNCTION.")
    return function
