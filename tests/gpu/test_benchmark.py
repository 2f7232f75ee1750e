"""The GPU benchmark's harness, with a tiny model and a stand-in for the peers' Python."""

import json
import os
import sys
from pathlib import Path

import pytest

from support.processes import run

ROOT = Path(__file__).parents[2]

# It has every package, and its worker takes 100 seconds a round, or fails to capture a graph.
PEER = """#!/bin/sh
case "$*" in
  -c*) exit 0 ;;
  *'"graph"'*) echo "RuntimeError: the capture failed" >&2; exit 3 ;;
esac
echo '{"release": "stand-in 1"}'
while read -r request; do echo '{"seconds": [100]}'; done
"""


def test_a_speed_up_says_that_a_peer_failed(device, tmp_path):
    peer = tmp_path / "python"
    peer.write_text(PEER)
    peer.chmod(0o755)
    folders = [ROOT / "tests", ROOT / "benchmarks", os.environ.get("PYTHONPATH", "")]
    outcome = run(
        *(sys.executable, "-m", "harness.gpu", "generate", "--tiny", "--device", device),
        *("--peers", "generate", "graph", "--peer-python", peer),
        *("--seconds", 50, "--output", tmp_path),
        env=os.environ | {"PYTHONPATH": ":".join(map(str, folders))},
    )
    assert "(meets 1.50×), with 1 of 2 peers untimed" in outcome.lines[2]
    (row,) = json.loads((tmp_path / "gpu.json").read_text())
    assert row["speed_up"] == pytest.approx(row["treadle"]["per_second"] / (5 / 100))
    assert row["peers"][1]["failure"] == "exit 3: RuntimeError: the capture failed"
    assert "linear" in (tmp_path / "profile-generate.txt").read_text()
