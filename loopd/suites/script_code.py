"""The scanner has moved to languages/."""

from loopd.languages.script_tests import scan

__all__ = ["scan"]
