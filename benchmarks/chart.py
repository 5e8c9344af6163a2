"""Draws speed-ups as bars, in colours that suit light and dark pages."""

from html import escape
from math import log2

_ROW, _LABELS, _DOUBLING = 22, 440, 70  # in pixels


def draw_chart(bars: list[tuple[str, float]]) -> str:
    """An SVG with one bar for each label and speed-up, on a scale of doublings from 1x."""
    doublings = max(3, int(log2(max(speed_up for _, speed_up in bars))) + 1)
    width, height = _LABELS + _DOUBLING * doublings + 60, _ROW * (len(bars) + 1) + 8
    parts = []
    for step in range(doublings + 1):
        x = _LABELS + step * _DOUBLING
        parts.append(f'<path d="M{x} 0V{height - _ROW}" stroke="#8886"/>')
        parts.append(f'<text x="{x}" y="{height - 6}" text-anchor="middle">{2**step}x</text>')
    for row, (label, speed_up) in enumerate(bars):
        y, length = row * _ROW + 14, round(_DOUBLING * log2(speed_up))
        parts.append(
            f'<text x="{_LABELS - 8}" y="{y + 4}" text-anchor="end">{escape(label)}</text>'
        )
        parts.append(f'<path d="M{_LABELS} {y}h{length}" stroke="#3b82f6" stroke-width="14"/>')
        parts.append(f'<text x="{_LABELS + max(length, 0) + 4}" y="{y + 4}">{speed_up:.1f}x</text>')
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        'font-family="sans-serif" font-size="13" fill="#7a7f87">'
    )
    return "\n".join([opening, "<title>Speed-ups over peers</title>", *parts, "</svg>\n"])
