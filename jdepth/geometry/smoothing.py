"""Steadier depth in a video."""

import cv2
import numpy as np

from jdepth.errors import UserError
from jdepth.geometry.framing import resize_smooth

DEFAULT_MEMORY = 0.5
_FLOW_PIXELS = 128 * 320
_MIN_FLOW_SIDE = 32
_MAX_LOG_CHANGE = 0.4  # A larger jump is another surface, not flicker.
_MAX_GREY_CHANGE = 25
_NEIGHBOURHOOD = (9, 9)


class Smoother:
    """Blends each frame's depth with that of the frames before, carried along by optical flow.

    `memory`, from 0 to below 1, is the weight of the past. A pixel has no past where the picture or its
    depth has changed too much, as at a cut or behind a moving object.
    """

    def __init__(self, memory: float = DEFAULT_MEMORY) -> None:
        if not 0 <= memory < 1:
            raise UserError(f"Smoothing takes a memory from 0 to below 1, not {memory:g}.")
        self._memory = memory
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._past: tuple[np.ndarray, np.ndarray] | None = None

    def reset(self) -> None:
        """The next frame is taken as it is."""
        self._past = None

    def __call__(self, image: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """uint8 RGB, and [H, W] float32 metres of the same view at any size, with 0 for no reading."""
        shrink = min(1, (_FLOW_PIXELS / depth.size) ** 0.5)
        height, width = (max(_MIN_FLOW_SIDE, round(side * shrink)) for side in depth.shape)
        grey = cv2.cvtColor(resize_smooth(image, (height, width)), cv2.COLOR_RGB2GRAY)
        log_depth = np.log(resize_smooth(depth, (height, width)).clip(1e-6))
        change = np.zeros_like(log_depth)
        if self._past and self._past[0].shape == grey.shape:
            past_grey, past_log_depth = self._carried(*self._past, grey)
            change = past_log_depth - log_depth
            unlike = cv2.blur(cv2.absdiff(past_grey, grey), _NEIGHBOURHOOD) / np.float32(_MAX_GREY_CHANGE)
            doubt = np.maximum(unlike, np.abs(change) / _MAX_LOG_CHANGE)
            change *= self._memory * (2 - 2 * doubt).clip(0, 1)
        self._past = grey, log_depth + change
        return depth * resize_smooth(np.exp(change), (depth.shape[0], depth.shape[1]))

    def _carried(
        self, past_grey: np.ndarray, past_log_depth: np.ndarray, grey: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        flow = self._flow.calc(grey, past_grey, None)  # type: ignore[call-overload]
        sources = flow + np.indices(grey.shape, np.float32)[::-1].transpose(1, 2, 0)
        past_grey, past_log_depth = (
            cv2.remap(array, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            for array in (past_grey, past_log_depth)
        )
        # What has grown wider has come nearer by as much. Without this, depth would lag as the camera moves.
        widening = np.gradient(flow[..., 0], axis=1).clip(-0.3, 0.3)
        return past_grey, past_log_depth + cv2.blur(np.log1p(widening), (31, 15))
