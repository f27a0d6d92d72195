process.env.CURRENCY = "EUR"; // for the tests, which have no real shop
