"""Results as tables that read well both in a terminal and as Markdown."""

import statistics
import textwrap
from collections.abc import Callable, Iterable

from harness.results import Result

# The share of the memory's bandwidth that decoding one stream should reach.
BANDWIDTH_TARGET = 0.6

Cells = dict[str, str]  # by heading


def peer_name(row: Result) -> str:
    package: str = row["peer"]["release"].split()[0]
    names = {
        "ctranslate2": "CTranslate2",
        "llama-cpp-python": "llama.cpp",
        "onnxruntime": "ONNX Runtime",
    }
    return names.get(package, package)


def _verdict(row: Result) -> str:
    missed = [name for name, holds in row["holds"].items() if not holds]
    return f"**no: {', '.join(missed)}**" if missed else "yes"


def _both(row: Result, key: str, style: str) -> str:
    return f"{row['treadle'][key]:{style}} / {row['peer'][key]:{style}}"


def _subject(row: Result) -> Cells:
    return {
        "Work": row["work"],
        "Model": f"{row['model']}, {row['compute_type']}",
        "Peer": peer_name(row),
    }


def _speed_up(row: Result) -> Cells:
    return {
        "Speed-up": "{median:.2f}× ({min:.2f}–{max:.2f})".format(**row["ratio"]),
        "Target": f"{row['target']:g}×",
        "Peak MB": _both(row, "peak_megabytes", ".0f"),
        "Holds": _verdict(row),
    }


def _outcome(row: Result) -> Cells:
    """The start-up row has a time alone."""
    timed_only = "unit" not in row
    return {
        **_subject(row),
        **_speed_up(row),
        "Speed": f"{_both(row, 'median_seconds', '.2f')} s"
        if timed_only
        else f"{_both(row, 'per_second', '.1f')} {row['unit']}/s",
        "Quality": "" if timed_only else f"{row['quality_name']} {_both(row, 'quality', '.4g')}",
    }


def _share(ceiling: Result) -> str:
    share = ceiling["reached"] / ceiling["per_second"]
    if ceiling["kind"] == "memory" and share < BANDWIDTH_TARGET:
        return f"**{share:.0%}, under {BANDWIDTH_TARGET:.0%}**"
    return f"{share:.0%}"


def _settings(peer: Result) -> str:
    settings = ", ".join(f"{key} {value}" for key, value in peer["settings"].items())
    return settings + ("" if peer["tuned"] else " (untuned)")


def _details(row: Result) -> Cells:
    ceiling = row["ceiling"]
    cells = _subject(row) | {"Peer's settings": _settings(row["peer"])}
    if ceiling is None:
        return cells | dict.fromkeys(["Treadle reaches", "Ceiling", "Share"], "")
    unit = f"G{ceiling['unit']}/s"
    return cells | {
        "Treadle reaches": f"{ceiling['reached'] / 1e9:.1f} {unit}",
        "Ceiling": f"{ceiling['per_second'] / 1e9:.1f} {unit}, {ceiling['method']}",
        "Share": _share(ceiling),
    }


def _scaling(row: Result) -> Cells:
    def growth(key: str, style: str, limit: float) -> str:
        before, after = row["before"][key], row["after"][key]
        return f"{before:{style}} to {after:{style}}: {after / before:.2f}× (limit {limit:.3g}×)"

    return {
        "Work": row["work"],
        "Model": f"{row['model']}, int8",
        "Change": row["change"],
        "Seconds": growth("seconds", ".1f", row["time_limit"]),
        "Peak MB": growth("peak_megabytes", ".0f", row["memory_limit"]),
        "Holds": _verdict(row),
    }


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def ratio_of_rounds(uppers: list[float], lowers: list[float], decimals: int = 2) -> str:
    """The median of each round's ratio, and their range."""
    ratios = [upper / lower for upper, lower in zip(uppers, lowers, strict=True)]
    median, least, most = (f"{of(ratios):.{decimals}f}" for of in (statistics.median, min, max))
    return f"{median}× ({least}–{most})"


def _arrays(row: Result) -> Cells:
    return {
        "Work": row["work"],
        "PyTorch's settings": _settings(row["peer"]),
        **_speed_up(row),
        "Time": " / ".join(duration(row[side]["median_seconds"]) for side in ("treadle", "peer")),
        "Largest difference": f"{row['largest_difference']:.1g}",
    }


def _compiling(row: Result) -> Cells:
    return {
        "Work": row["work"],
        "Time": duration(row["median_seconds"]),
        "Limit": duration(row["limit_seconds"]),
        "Holds": _verdict(row),
    }


def table(rows: list[Result], cells_of: Callable[[Result], Cells]) -> str:
    if not rows:
        return ""
    lines = [list(cells_of(rows[0])), *(list(cells_of(row).values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)


def distinct(values: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(map(str, values)))


def _caption(rows: list[Result]) -> str:
    if not rows:
        return ""
    sides = [side for row in rows for side in (row["treadle"], row["peer"], *row["slower_peers"])]
    caption = (
        f"Measured on {distinct(row['processor'] for row in rows)} "
        f"with {distinct(row['threads'] for row in rows)} threads: "
        f"{distinct(side['release'] for side in sides)}. "
        "Pairs are Treadle / peer. A speed-up is the median and the range of "
        f"{distinct(len(row['peer']['seconds']) for row in rows)} rounds. "
        "A row holds when the median meets the target with no more memory than the peer's."
    )
    return textwrap.fill(caption, 100)


def tables(rows: list[Result]) -> str:
    comparisons, scaling, arrays, compiling = (
        [row for row in rows if row["kind"] == kind]
        for kind in ("comparison", "scaling", "arrays", "compiling")
    )
    parts = [
        table(comparisons, _outcome),
        _caption(comparisons),
        table([row for row in comparisons if "ceiling" in row], _details),
        table(scaling, _scaling),
        table(arrays, _arrays),
        _caption(arrays),
        table(compiling, _compiling),
    ]
    return "\n\n".join(filter(None, parts))
