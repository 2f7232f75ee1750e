"""What the contenders' facts come to, as JSON and as tables."""

import statistics
from dataclasses import asdict
from pathlib import Path

from harness.gpu.contender import Contender
from harness.report import BANDWIDTH_TARGET, Cells, table
from harness.results import Result

_TARGET = 1.5


def _side(contender: Contender, own: Contender) -> Result:
    facts, row = contender.facts, contender.order.row
    side: Result = {
        key: facts[key] for key in ("label", "release", "seconds", "failure") if key in facts
    }
    if "seconds" in facts:
        side["per_second"] = row.inputs * row.new_tokens / statistics.median(facts["seconds"])
    if "first_tokens" in facts and "first_tokens" in own.facts:
        pairs = zip(facts["first_tokens"], own.facts["first_tokens"], strict=True)
        side["same_first_tokens"] = sum(left == right for left, right in pairs) / row.inputs
    return side


def result_of(contenders: list[Contender]) -> Result:
    """Of one row, whose first contender is Treadle."""
    own = contenders[0]
    treadle, *peers = (_side(contender, own) for contender in contenders)
    result: Result = asdict(own.order.row) | {"treadle": treadle, "peers": peers, "target": _TARGET}
    result["gpus"] = own.facts.get("gpus", [])
    timed: list[Result] = [peer for peer in peers if "per_second" in peer]
    if timed:
        result["peer"] = max(timed, key=lambda peer: peer["per_second"])
    if timed and "per_second" in treadle:
        result["speed_up"] = treadle["per_second"] / result["peer"]["per_second"]
    bandwidth = max(contender.facts.get("bandwidth", 0) for contender in contenders)
    if bandwidth and "per_second" in treadle:
        # A step reads each weight once. The cache is left out.
        weights = (Path(own.order.folder) / "model.safetensors").stat().st_size
        result["bandwidth"] = bandwidth
        result["bandwidth_share"] = weights * treadle["per_second"] / bandwidth
    return result


def _speed(side: Result) -> str:
    return f"{side['per_second']:,.0f}" if "per_second" in side else "none"


def _against(value: float | None, target: float, style: str) -> str:
    if value is None:
        return ""
    return (
        f"{style.format(value)} ({'meets' if value >= target else 'misses'} {style.format(target)})"
    )


def _speed_up(row: Result) -> str:
    """A peer that failed or was late might have been the fastest."""
    verdict = _against(row.get("speed_up"), _TARGET, "{:.2f}×")
    untimed = sum("per_second" not in peer for peer in row["peers"])
    if not untimed:
        return verdict
    return f"{verdict or 'unknown'}, with {untimed} of {len(row['peers'])} peers untimed"


def _outcome(row: Result) -> Cells:
    peer = row.get("peer", {})
    return {
        "Row": row["name"],
        "Model": row["model"],
        "Tokens/s": f"{_speed(row['treadle'])} / {_speed(peer)}",
        "Fastest peer": peer.get("label", ""),
        "Speed-up": _speed_up(row),
        "Of the bandwidth": _against(row.get("bandwidth_share"), BANDWIDTH_TARGET, "{:.0%}"),
    }


def _details(side: Result) -> Cells:
    seconds = side.get("seconds")
    return {
        "Row": side["name"],
        "Engine": side["label"],
        "Tokens/s": _speed(side),
        "Seconds": f"{min(seconds):.3f}–{max(seconds):.3f}, {len(seconds)} rounds"
        if seconds
        else "",
        "Same first token": f"{side['same_first_tokens']:.0%}"
        if "same_first_tokens" in side
        else "",
        "Failure": side.get("failure", ""),
    }


def tables(rows: list[Result], remark: str) -> str:
    sides = [
        side | {"name": row["name"]} for row in rows for side in (row["treadle"], *row["peers"])
    ]
    notes = [remark, "Pairs are Treadle / peer, and speeds are medians."]
    notes += dict.fromkeys(line for row in rows for line in row["gpus"] if "MiB" in line)
    notes += dict.fromkeys(side["release"] for side in sides if "release" in side)
    notes += [
        f"A copy moves {row['bandwidth'] / 1e9:,.1f} GB/s." for row in rows if "bandwidth" in row
    ]
    return "\n\n".join([table(rows, _outcome), table(sides, _details), "\n".join(notes)])
