YEARS = {"Emma": 1815, "Dune": 1965, "Ulysses": 1922, "Beloved": 1987, "Walden": 1854}


def search(word):
    wanted = word.lower()
    return [title for title in YEARS if wanted in title.lower()]


def page(number, size):
    first_index = (number - 1) * size  # pages count from 1
    return sorted(YEARS)[first_index : first_index + size]


def newest(count):
    by_year = sorted(YEARS, key=YEARS.get, reverse=True)
    return by_year[:count]
