"""These settings are the same in every branch of the library."""

MAX_PAGE_SIZE = 200
