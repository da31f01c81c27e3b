"""Frames of `rgb_array`. Each scene is drawn from the observation, in a window 6 wide and 4 high."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from . import _native

PIXELS = 100
INK, BODY, GROUND = "#222222", "#c8783c", "#999999"

Point = tuple[float, float]


class Canvas:
    def __init__(self) -> None:
        self.image = Image.new("RGB", (6 * PIXELS, 4 * PIXELS), "white")
        self.draw = ImageDraw.Draw(self.image)

    def at(self, point: Point) -> Point:
        return (3 + point[0]) * PIXELS, (2 - point[1]) * PIXELS

    def line(self, points: list[Point], colour: str, width: int) -> None:
        self.draw.line([self.at(point) for point in points], colour, width)

    def disc(self, centre: Point, colour: str, radius: int) -> None:
        self.draw.circle(self.at(centre), radius, colour)

    def text(self, point: Point, text: str, anchor: str) -> None:
        self.draw.text(self.at(point), text, INK, anchor=anchor, font_size=14)


def _cart_pole(canvas: Canvas, seen: dict[str, float]) -> None:
    x, theta = seen["x"], seen["theta"]
    canvas.line([(-3, -0.5), (3, -0.5)], GROUND, 2)
    canvas.line([(x - 0.25, -0.5), (x + 0.25, -0.5)], INK, 30)
    canvas.line([(x, -0.5), (x + math.sin(theta), math.cos(theta) - 0.5)], BODY, 10)


def _acrobot(canvas: Canvas, seen: dict[str, float]) -> None:
    upper, lower = (math.atan2(seen[f"sin_theta{i}"], seen[f"cos_theta{i}"]) for i in (1, 2))
    link = 0.9
    elbow = link * math.sin(upper), -link * math.cos(upper)
    tip = elbow[0] + link * math.sin(upper + lower), elbow[1] - link * math.cos(upper + lower)
    canvas.line([(-3, link), (3, link)], GROUND, 2)
    canvas.line([(0, 0), elbow, tip], BODY, 14)
    for joint in (0, 0), elbow:
        canvas.disc(joint, INK, 9)


def _mountain_car(canvas: Canvas, seen: dict[str, float]) -> None:
    def road(position: float, above: float = 0) -> Point:
        return (position + 0.3) * 3.2, 1.3 * math.sin(3 * position) - 0.2 + above

    canvas.line([road(step / 50) for step in range(-60, 31)], GROUND, 3)
    canvas.line([road(0.5), road(0.5, 0.5)], INK, 3)
    canvas.disc(road(seen["position"], 0.15), BODY, 14)


def _pendulum(canvas: Canvas, seen: dict[str, float]) -> None:
    canvas.line([(0, 0), (-1.5 * seen["sin_theta"], 1.5 * seen["cos_theta"])], BODY, 20)
    canvas.disc((0, 0), INK, 9)


def _gauges(canvas: Canvas, seen: dict[str, float], spec: "_native.Spec") -> None:
    """Each feature as a point in its range, or on a squashed scale if it has none."""
    for row, (name, low, high) in enumerate(zip(seen, spec["low"], spec["high"])):
        value, y = seen[name], 2 - 4 * (row + 1) / (len(seen) + 1)
        bounded = 0 < high - low < 1e30
        share = (value - low) / (high - low) if bounded else 0.5 + math.atan(value) / math.pi
        canvas.text((-1.7, y), name, "rm")
        canvas.line([(-1.5, y), (1.5, y)], GROUND, 2)
        canvas.disc((3 * share - 1.5, y), BODY, 8)
        canvas.text((1.7, y), f"{value:.4g}", "lm")


SCENES = {
    "cart-pole": _cart_pole,
    "swing-up": _cart_pole,
    "acrobot": _acrobot,
    "mountain-car": _mountain_car,
    "mountain-car-continuous": _mountain_car,
    "pendulum-v1": _pendulum,
}


def frame(spec: "_native.Spec", observation: NDArray[np.float32]) -> NDArray[np.uint8]:
    canvas, seen = Canvas(), dict(zip(spec["features"], observation.tolist()))
    if scene := SCENES.get(spec["builtin"] or ""):
        scene(canvas, seen)
    else:
        _gauges(canvas, seen, spec)
    return np.array(canvas.image)
