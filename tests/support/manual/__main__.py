"""The runner's child, which has one page to itself: python -m support.manual PAGE SUITE."""

import signal
import sys
from pathlib import Path

from support.manual.pages import Page
from support.manual.scripts import run_scripts

# As an exception, so that a server is stopped too.
signal.signal(signal.SIGTERM, lambda *_: sys.exit("the examples were stopped"))
run_scripts(Page(Path(sys.argv[1])), sys.argv[2])
