"""Comparisons as a table that reads well both in a terminal and as Markdown."""

import textwrap

from harness.comparison import Comparison

_HEADINGS = ["Work", "Model", "Speed-up", "Speed", "Peak MB", "Quality", "Peer's settings"]


def _cells(row: Comparison) -> list[str]:
    def both(key: str, style: str) -> str:
        return f"{row['treadle'][key]:{style}} / {row['peer'][key]:{style}}"

    return [
        row["work"],
        f"{row['model']}, {row['compute_type']}",
        "{median:.2f}× ({min:.2f}–{max:.2f})".format(**row["ratio"]),
        f"{both('per_second', '.1f')} {row['unit']}/s",
        both("peak_megabytes", ".0f"),
        f"{row['quality_name']} {both('quality', '.4g')}",
        ", ".join(f"{key} {value}" for key, value in row["peer"]["settings"].items()),
    ]


def _distinct(values: list[object]) -> str:
    return ", ".join(dict.fromkeys(map(str, values)))


def table(rows: list[Comparison]) -> str:
    lines = [_HEADINGS, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    releases = [row[side]["release"] for row in rows for side in ("treadle", "peer")]
    caption = (
        f"Measured on {_distinct([row['processor'] for row in rows])} "
        f"with {_distinct([row['threads'] for row in rows])} threads: {_distinct(releases)}. "
        "Pairs are Treadle / peer. A speed-up is the median and the range of "
        f"{_distinct([len(row['peer']['seconds']) for row in rows])} rounds."
    )
    body = [f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines]
    return "\n".join([*body, "", textwrap.fill(caption, 100)])
