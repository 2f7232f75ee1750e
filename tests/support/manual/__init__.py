"""Reads the manual, and runs its examples. docs/writing-examples.md gives the rules."""

from support.manual.pages import Page, all_pages
from support.manual.runner import Runner, pages_for

__all__ = ["Page", "Runner", "all_pages", "pages_for"]
