"""The standard depth metrics (Eigen et al. 2014), per image and then averaged."""

from collections.abc import Sequence

import numpy as np

MIN_DEPTH_M = 1e-3
LABELS = {
    "delta1": "δ1",
    "delta2": "δ2",
    "delta3": "δ3",
    "rmse": "RMSE m",
    "abs_rel": "AbsRel",
    "sq_rel": "SqRel",
    "rmse_log": "log RMSE",
}
SCALINGS = ("unscaled", "median")

Scores = dict[str, float]


def score(predicted: np.ndarray, truth: np.ndarray, max_depth_m: float, scaling: str = "unscaled") -> Scores:
    """Scores the [N] scored pixels of one image. `scale` is the factor that median scaling applied.

    Predictions are scaled first and clipped to the depth range afterwards.
    """
    predicted = np.maximum(predicted, MIN_DEPTH_M)
    scale = _median(truth) / _median(predicted) if scaling == "median" else 1.0
    predicted = np.clip(predicted * scale, MIN_DEPTH_M, max_depth_m)
    ratio, error = np.maximum(predicted / truth, truth / predicted), np.abs(predicted - truth)
    relative = error / truth
    scores = {f"delta{power}": np.count_nonzero(ratio < 1.25**power) / len(truth) for power in (1, 2, 3)} | {
        "rmse": np.sqrt(np.mean(error**2)),
        "abs_rel": np.mean(relative),
        "sq_rel": np.mean(error * relative),
        "rmse_log": np.sqrt(np.mean(np.log(ratio) ** 2)),
        "scale": scale,
    }
    return {name: float(value) for name, value in scores.items()}


def _median(values: np.ndarray) -> float:
    """`np.median` selects two places at once, which misses NumPy's vector code and is far slower."""
    middle = len(values) // 2
    parted = np.partition(values, middle)
    return float(parted[middle] if len(values) % 2 else (parted[middle] + parted[:middle].max()) / 2)


def average(per_image: Sequence[Scores]) -> Scores:
    return {name: float(np.mean([scores[name] for scores in per_image])) for name in per_image[0]}


def higher_is_better(metric: str) -> bool:
    return metric.startswith("delta")
