CENTS_A_DAY = 25
HIGHEST_FINE = 500


def days_late(due, returned):
    return max(returned - due, 0)  # an early return earns nothing


def fine(due, returned):
    uncapped = days_late(due, returned) * CENTS_A_DAY
    return min(uncapped, HIGHEST_FINE)


def balance(charges, payments):
    still_owed = sum(charges) - sum(payments)
    return max(still_owed, 0)


def deposit(price, percent):
    deposit_in_cents = price * percent // 100
    return max(deposit_in_cents, 100)
