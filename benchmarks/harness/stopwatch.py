"""Times a whole process.

A process's peak memory includes that of its parent when it began. So `time_process` runs this file
in a bare interpreter, whose ten megabytes or so are less than anything measured.
"""

import json
import os
import subprocess
import sys
import time


def time_process(*command: object) -> dict[str, float]:
    """seconds, first_output_seconds and peak_megabytes. Raises if the command fails."""
    report = subprocess.check_output([sys.executable, "-I", "-S", __file__, *map(str, command)])
    return dict(json.loads(report))


def _main(command: list[str]) -> int:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    assert process.stdout
    if not process.stdout.read(1):
        sys.exit(f"{command[0]} printed nothing")
    figures = {"first_output_seconds": time.perf_counter() - start}
    while process.stdout.read(1 << 16):
        pass
    _, status, usage = os.wait4(process.pid, 0)
    figures["seconds"] = time.perf_counter() - start
    figures["peak_megabytes"] = usage.ru_maxrss * 1024 / 1e6
    print(json.dumps(figures))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
