from fee import FEE

Number = int


def total(price, quantity):
    return Number(price) * Number(quantity) + Number(FEE)
