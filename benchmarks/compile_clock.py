"""Runs a module like `python -m`, and reports how long JAX traced, lowered and compiled."""

import runpy
import sys

import jax

from benchmarks.table import report


def covered_s(spans: list[tuple[float, float]]) -> float:
    """The time during which at least one span lasted. Traces nest, so a sum would count some twice."""
    total, reached = 0.0, 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def main() -> None:
    spans: list[tuple[float, float]] = []

    def note(event: str, start: float, end: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start, end))

    jax.monitoring.register_event_time_span_listener(note)
    sys.argv = sys.argv[1:]
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        report(compile_s=covered_s(spans))


if __name__ == "__main__":
    main()
