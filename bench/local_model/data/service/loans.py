MOST_LOANS = 5
LOAN_DAYS = {"book": 21, "film": 7}


def due_day(today, kind):
    days_allowed = LOAN_DAYS[kind]
    return today + days_allowed


def may_borrow(open_loans, is_blocked):
    has_room_for_one_more = open_loans < MOST_LOANS
    return has_room_for_one_more and not is_blocked


def available(copies, lent, reserved):
    on_the_shelf = copies - lent - reserved
    return max(on_the_shelf, 0)
