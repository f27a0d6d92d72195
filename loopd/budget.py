"""What one run may spend."""

import time

from loopd.config.schema import BudgetConfig
from loopd.errors import OverBudget


class Budget:
    def __init__(self, limits: BudgetConfig) -> None:
        self.limits = limits
        self.deadline = time.monotonic() + limits.seconds
        self.suite_runs = 0
        self.tokens = 0
        self.money = 0.0

    def seconds_left(self) -> float:
        """Give the time that is left, or raise once it is up."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OverBudget(f"the time budget is spent (budget.seconds = {self.limits.seconds:g})")
        return left

    def spend_suite_run(self) -> None:
        self.seconds_left()
        if self.suite_runs >= self.limits.suite_runs:
            raise OverBudget(f"the suite has run as often as it may (budget.suite_runs = {self.limits.suite_runs})")
        self.suite_runs += 1

    def allow_request(self) -> None:
        """Raise unless a model may be asked once more."""
        self.seconds_left()
        if self.tokens >= self.limits.tokens:
            raise OverBudget(f"the token budget is spent (budget.tokens = {self.limits.tokens})")
        if self.limits.money is not None and self.money >= self.limits.money:
            raise OverBudget(f"the money budget is spent (budget.money = {self.limits.money:g})")

    def spend_tokens(self, tokens: int, cost: float | None) -> None:
        self.tokens += tokens
        self.money += cost or 0
