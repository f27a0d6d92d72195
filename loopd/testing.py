"""Assertions for invariants about a model's replies. docs/guides/invariants.md explains them."""

from loopd.probes.suite._loopd_suite.evidence import assert_absent, assert_answered, assert_not_repeated, assert_short

__all__ = ["assert_absent", "assert_answered", "assert_not_repeated", "assert_short"]
