"""Line charts against the number of connections, as SVG."""

import math
from collections.abc import Callable, Iterator
from html import escape

Line = list[tuple[float, float]]

WIDTH, HEIGHT = 520, 340
LEFT, RIGHT, TOP, BOTTOM = 82, 500, 40, 245
# Okabe and Ito's colours, which readers with any kind of colour blindness can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to at least ``highest``."""
    magnitude = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if 5 * factor * magnitude >= highest)
    return [i * step for i in range(math.ceil(highest / step) + 1)]


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(text)}</text>'


def _line(points: Line, colour: str, place: Callable[[float, float], tuple[float, float]]) -> Iterator[str]:
    placed = [place(x, y) for x, y in points]
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in placed)
    yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
    for x, y in placed:
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>'


def line_chart(title: str, y_label: str, lines: dict[str, Line], legend_order: list[str]) -> str:
    """A label's place in ``legend_order`` fixes its colour, so that it is the same in every chart."""
    xs = sorted({x for line in lines.values() for x, _ in line})
    ticks = _ticks(max(y for line in lines.values() for _, y in line))

    def place(x: float, y: float) -> tuple[float, float]:
        return LEFT + (RIGHT - LEFT) * (xs.index(x) + 0.5) / len(xs), BOTTOM - (BOTTOM - TOP) * y / ticks[-1]

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        _text(LEFT, 22, title, "start", ' font-size="14" font-weight="bold"'),
        _text(-(TOP + BOTTOM) / 2, 16, y_label, more=' transform="rotate(-90)"'),
        _text((LEFT + RIGHT) / 2, BOTTOM + 35, "connections"),
    ]
    for tick in ticks:
        y = place(xs[0], tick)[1]
        parts.append(f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="{"#ddd" if tick else "#222"}"/>')
        parts.append(_text(LEFT - 6, y + 4, f"{tick:,g}", "end"))
    parts += [_text(place(x, 0)[0], BOTTOM + 17, f"{x:g}") for x in xs]
    for i, (label, line) in enumerate(lines.items()):
        colour = COLOURS[legend_order.index(label) % len(COLOURS)]
        x, y = LEFT + i % 3 * 145, BOTTOM + 60 + i // 3 * 18
        parts += _line(line, colour, place)
        parts += [f'<path d="M{x} {y - 4}h16" stroke="{colour}" stroke-width="3"/>', _text(x + 22, y, label, "start")]
    return "\n".join([*parts, "</svg>\n"])
