"""The ways in which a run ends early."""


class UserError(Exception):
    """Something that the user can mend. It is shown without a traceback."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem}\n{remedy}")
        self.problem = problem
        self.remedy = remedy


class Busy(UserError):
    """Another run holds this repo."""


class WillNotStart(UserError):
    """The service did not come up from the code it was given."""


class SuiteBroken(UserError):
    """The suite is empty, cannot be collected, or left no usable report."""


class NothingMatches(SuiteBroken):
    """-k names none of one suite's invariants, though it may name another's."""


class CannotJudge(UserError):
    """The target is unreachable, or serves other code than the code in question."""


class OverBudget(Exception):
    """A budget is spent. The message names it."""


class Interrupted(BaseException):
    """A signal asked us to stop. Not an Exception, so that no handler on the way swallows it."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
