"""The speed-ups as a bar chart in SVG."""

import math
from html import escape

from harness.report import distinct, peer_name
from harness.results import Result

_WIDTH, _LABELS_WIDTH, _BARS_WIDTH = 820, 380, 380
_TOP, _ROW_HEIGHT, _BOTTOM = 72, 36, 56
# The chart brings its own background, so it can be read on a page of any colour.
_STYLE = """
text { font-family: system-ui, sans-serif; font-size: 13px; fill: #1f2328; }
.title { font-size: 16px; font-weight: 600; }
.note { font-size: 11px; fill: #59636e; }
.paper { fill: #fff; }
.grid { stroke: #d1d9e0; }
.range, .target { stroke: #1f2328; }
.target { stroke-width: 2; }
.meets { fill: #4493f8; }
.misses { fill: #e0823d; }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc; }
  .note { fill: #9198a1; }
  .paper { fill: #0d1117; }
  .grid { stroke: #3d444d; }
  .range, .target { stroke: #f0f6fc; }
}
"""


def _text(x: float, y: float, text: str, style: str = "", anchor: str = "start") -> str:
    attributes = f'x="{x:.0f}" y="{y:.0f}" class="{style}" text-anchor="{anchor}"'
    return f"<text {attributes}>{escape(text)}</text>"


def _line(x1: float, y1: float, x2: float, y2: float, style: str) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.0f}" x2="{x2:.1f}" y2="{y2:.0f}" class="{style}"/>'


def _bar(row: Result, y: float, scale: float) -> list[str]:
    """`y` is its middle, and `scale` the length of a speed-up of one."""
    ratio = row["ratio"]
    low, high, target = (
        _LABELS_WIDTH + value * scale for value in (ratio["min"], ratio["max"], row["target"])
    )
    subject = f"{row['model']}, {row['compute_type']}, against {peer_name(row)}"
    return [
        _text(_LABELS_WIDTH - 10, y - 2, row["work"], anchor="end"),
        _text(_LABELS_WIDTH - 10, y + 12, subject, "note", "end"),
        f'<rect x="{_LABELS_WIDTH}" y="{y - 9:.0f}" width="{ratio["median"] * scale:.1f}" '
        f'height="18" class="{"meets" if row["holds"]["speed"] else "misses"}"/>',
        _line(low, y, high, y, "range"),
        _line(target, y - 13, target, y + 13, "target"),
        _text(max(high, target) + 6, y + 5, f"{ratio['median']:.2f}×"),
    ]


def chart(results: list[Result]) -> str:
    rows = [row for row in results if row["kind"] == "comparison"]
    most = math.ceil(max((max(row["ratio"]["max"], row["target"]) for row in rows), default=1))
    scale, end = _BARS_WIDTH / most, _TOP + len(rows) * _ROW_HEIGHT
    title = "How many times as fast as its peer Treadle is"
    threads = distinct(row["threads"] for row in rows)
    machine = f"{threads} threads on {distinct(row['processor'] for row in rows)}"
    key = "A bar is the median, and its line the range. A tick is the target; orange misses it."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {end + _BOTTOM}" '
        f'width="{_WIDTH}" role="img">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        '<rect width="100%" height="100%" rx="6" class="paper"/>',
        _text(_WIDTH / 2, 30, title, "title", "middle"),
        _text(_WIDTH / 2, 50, machine, "note", "middle"),
        _text(_WIDTH / 2, end + 42, key, "note", "middle"),
    ]
    for times in range(most + 1):
        x = _LABELS_WIDTH + times * scale
        parts += [_line(x, _TOP, x, end, "grid"), _text(x, end + 16, f"{times}×", "note", "middle")]
    for index, row in enumerate(rows):
        parts += _bar(row, _TOP + (index + 0.5) * _ROW_HEIGHT, scale)
    return "\n".join([*parts, "</svg>"])
