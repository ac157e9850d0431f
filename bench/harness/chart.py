"""A bar chart of speed ratios, as SVG."""

import math
from collections.abc import Mapping
from html import escape

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 56, 56, 68, 32
_BAR, _GAP = 13, 9
# It has its own background, because the page's theme need not be the one that the browser prefers.
_STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 14px; font-weight: 600 }
.page { fill: #fff } .grid { stroke: #d1d9e0 } .par { stroke: #1f2328; stroke-dasharray: 4 3 }
.series0 { fill: #0969da } .series1 { fill: #d4760a }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .page { fill: #0d1117 } .grid { stroke: #30363d } .par { stroke: #e6edf3 }
  .series0 { fill: #4493f8 } .series1 { fill: #f0a04b }
}
"""


def ratios(title: str, series: Mapping[str, Mapping[str, float]]) -> str:
    """One or two named series, each with a ratio for some of the rows. A dashed line marks a ratio of 1."""
    rows = dict.fromkeys(row for values in series.values() for row in values)
    highest = max(1, *(value for values in series.values() for value in values.values()))
    step = math.ceil(highest / 10)
    ticks = range(0, math.ceil(highest) + step, step)
    scale = (_WIDTH - _LEFT - _RIGHT) / ticks[-1]

    marks, y = [], _TOP
    for row in rows:
        bars = [(number, values[row]) for number, values in enumerate(series.values()) if row in values]
        marks.append(_text(_LEFT - 8, y + len(bars) * _BAR / 2 + 4, row, "end"))
        for number, value in bars:
            marks.append(_box(_LEFT, y, value * scale, number))
            marks.append(_text(_LEFT + value * scale + 5, y + _BAR - 3, f"{value:.1f}x"))
            y += _BAR
        y += _GAP

    def rule(ratio: float, kind: str) -> str:
        x = _LEFT + ratio * scale
        return f'<line class="{kind}" x1="{x:.1f}" x2="{x:.1f}" y1="{_TOP - _GAP}" y2="{y}"/>'

    axis = [rule(tick, "grid") + _text(_LEFT + tick * scale, y + 16, f"{tick}x", "middle") for tick in ticks]
    legend = [
        _box(_LEFT + 280 * number, 36, _BAR, number) + _text(_LEFT + 280 * number + _BAR + 6, 46, name)
        for number, name in enumerate(series)
    ]
    size = f'width="{_WIDTH}" height="{y + _BOTTOM}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {y + _BOTTOM}" role="img">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
        f'<rect class="page" {size} rx="6"/><text class="title" x="{_LEFT}" y="24">{escape(title)}</text>',
        *legend,
        *axis,
        *marks,
        rule(1, "par"),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _box(x: float, y: float, width: float, series: int) -> str:
    return f'<rect class="series{series}" x="{x}" y="{y}" width="{width:.1f}" height="{_BAR - 1}"/>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
