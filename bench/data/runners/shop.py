def total(quantity):
    return 3 * quantity + 2
