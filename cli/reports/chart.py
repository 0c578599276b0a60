"""A line chart with a band around each line, as SVG."""

import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from tracestore.cli.reports.text import in_xml

_WIDTH, _HEIGHT = 720, 420
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 696, 48, 364
# Told apart with any common colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("none", "8 3", "2 3")
_CHAR_WIDTH = 6.5
_POINTS_MAX = 600
_TICKS_MAX = 8


class Band(NamedTuple):
    """Repeats of one measurement, drawn as their median inside their range."""

    name: str
    samples: Sequence[Sequence[float]]
    """Each gives the values at 1, 2 and so on, and keeps its last one after that. All start from 0."""


def band_chart(
    title: str, x_label: str, y_label: str, y_max: float, lines: list[Band], *, x_step: float = 1, is_goal: bool = True
) -> str:
    """The chart as SVG. A sample has a value for each `x_step`. If `y_max` `is_goal`, it is marked."""
    x_max = max(len(sample) for line in lines for sample in line.samples)

    def at(x: float, y: float) -> tuple[float, float]:
        return round(_LEFT + (_RIGHT - _LEFT) * x / x_max, 1), round(_BOTTOM - (_BOTTOM - _TOP) * y / y_max, 1)

    def points(xs: Sequence[float], ys: Sequence[float]) -> str:
        return " ".join("{},{}".format(*at(x, y)) for x, y in zip(xs, ys, strict=True))

    parts = ['<rect width="100%" height="100%" fill="white"/>', _text(_LEFT, 26, title, "start", 'font-size="15"')]
    for y in _ticks(y_max):
        parts.append(f'<polyline points="{points([0, x_max], [y, y])}" stroke="#e3e3e3"/>')
        parts.append(_text(_LEFT - 8, at(0, y)[1] + 4, f"{y:,}", "end"))
    parts += [_text(at(x / x_step, 0)[0], _BOTTOM + 18, f"{x:,}") for x in _ticks(round(x_max * x_step, 6))]
    if is_goal:
        parts.append(f'<polyline points="{points([0, x_max], [y_max] * 2)}" stroke="#888" stroke-dasharray="4 4"/>')
    parts.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 14, x_label))
    parts.append(_text(-(_TOP + _BOTTOM) / 2, 18, y_label, more='transform="rotate(-90)"'))
    xs = sorted({*range(0, x_max, -(-x_max // _POINTS_MAX)), *range(min(x_max, _POINTS_MAX)), x_max})
    legend = _RIGHT - max(78, _CHAR_WIDTH * max(len(line.name) for line in lines))
    for place, line in enumerate(lines):
        colour, dashes = _COLOURS[place % len(_COLOURS)], _DASHES[place // len(_COLOURS) % len(_DASHES)]
        stroke = f'stroke="{colour}" stroke-dasharray="{dashes}"'
        values = [[sample[min(x, len(sample)) - 1] if x else 0 for sample in line.samples] for x in xs]
        band = points([*xs, *reversed(xs)], [*map(max, values), *map(min, reversed(values))])
        middle = points(xs, list(map(median, values)))
        parts.append(f'<polygon points="{band}" fill="{colour}" fill-opacity="0.18"/>')
        parts.append(f'<polyline points="{middle}" fill="none" {stroke} stroke-width="2"/>')
        y = _BOTTOM - 20 * (len(lines) - place)
        parts.append(f'<path d="M{legend - 32} {y - 4}h24" {stroke} stroke-width="3"/>')
        parts.append(_text(legend, y, line.name, "start"))
    size = f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="sans-serif" font-size="12">'
    return "\n".join([head, f"<title>{in_xml(title)}</title>", *parts, "</svg>\n"])


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="#222" {more}>{in_xml(text)}</text>'


def _ticks(highest: float) -> Iterator[int]:
    power = 10 ** max(math.floor(math.log10(highest / _TICKS_MAX)), 0)
    step = next(power * times for times in (1, 2, 5, 10) if highest / (power * times) <= _TICKS_MAX)
    return iter(range(0, int(highest) + 1, step))
