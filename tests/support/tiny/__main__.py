"""Writes tiny models to look at or debug with: PYTHONPATH=tests python -m support.tiny FOLDER."""

import argparse
from pathlib import Path

from support.tiny import RECIPES, write_model

parser = argparse.ArgumentParser(prog="python -m support.tiny", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", default=list(RECIPES), help=", ".join(RECIPES))
arguments = parser.parse_args()
for name in arguments.names:
    write_model(arguments.folder / name, name)
