"""Draws speed-ups as bars on a logarithmic scale, in SVG. A loss points left from 1."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

PANEL_WIDTH, NAME_WIDTH, PLOT_WIDTH = 430, 130, 215
TOP, ROW_HEIGHT, BOTTOM = 62, 18, 30
GAIN, LOSS, GRID, INK, FAINT = "#2f6fb0", "#d9662b", "#dddddd", "#222222", "#666666"


@dataclass(frozen=True)
class Bar:
    name: str
    speed_up: float
    peer: str


@dataclass(frozen=True)
class Panel:
    title: str
    subtitle: str
    bars: list[Bar]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def draw_panel(panel: Panel, left: int, lowest: int, highest: int) -> list[str]:
    """The scale runs from 2^lowest to 2^highest."""

    def place(speed_up: float) -> float:
        return left + NAME_WIDTH + PLOT_WIDTH * (math.log2(speed_up) - lowest) / (highest - lowest)

    end = TOP + ROW_HEIGHT * len(panel.bars)
    parts = [
        text(left + 12, 24, panel.title, ' font-weight="bold"'),
        text(left + 12, 42, panel.subtitle, f' fill="{FAINT}"'),
    ]
    for power in range(lowest, highest + 1):
        x, label = place(2**power), str(2**power) if power >= 0 else f"1/{2**-power}"
        parts.append(f'<path d="M{x:.1f} {TOP - 4}V{end}" stroke="{GRID if power else INK}"/>')
        parts.append(text(x, end + 15, label, f' text-anchor="middle" fill="{FAINT}"'))
    for number, bar in enumerate(sorted(panel.bars, key=lambda bar: (-bar.speed_up, bar.name))):
        y, colour = TOP + ROW_HEIGHT * number, GAIN if bar.speed_up >= 1 else LOSS
        line = f"M{place(1):.1f} {y + 7}H{place(bar.speed_up):.1f}"
        parts += [
            text(left + NAME_WIDTH - 8, y + 11, bar.name, ' text-anchor="end"'),
            f'<path d="{line}" stroke="{colour}" stroke-width="12"/>',
            text(place(max(bar.speed_up, 1)) + 5, y + 11, f"{bar.speed_up:.2f} {bar.peer}"),
        ]
    return parts


def draw(panels: list[Panel]) -> str:
    """The panels stand side by side, on one scale."""
    powers = [math.log2(bar.speed_up) for panel in panels for bar in panel.bars]
    lowest, highest = math.floor(min(-1, *powers)), math.ceil(max(1, *powers))
    width = PANEL_WIDTH * len(panels) + 30
    height = TOP + ROW_HEIGHT * max(len(panel.bars) for panel in panels) + BOTTOM
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">',
        "<title>Kiln's speed-up over the fastest peer</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, panel in enumerate(panels):
        parts += draw_panel(panel, PANEL_WIDTH * number, lowest, highest)
    return "\n".join([*parts, "</svg>", ""])
