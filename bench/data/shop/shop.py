def shipping_fee(quantity):
    return 0 if quantity >= 10 else 5  # large orders ship free


def total(price, quantity):
    return price * quantity + shipping_fee(quantity)


def greeting(name):
    return "Welcome to the little shop, " + name + "!"
