"""Take a PostgreSQL URL apart, without loading a driver."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote

from loopd.errors import UserError

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?(?:\+\w+)?)://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<host>[^@/?\s]*)(?:/(?P<database>[^@/?]*))?(?:\?(?P<query>[^=&]+=.*))?"
)
_SECRET_OPTIONS = ("password", "sslpassword")


@dataclass(frozen=True)
class DatabaseUrl:
    """The parts are kept as they were written, so that the service reads its URL as it would read the user's."""

    scheme: str
    user: str
    password: str = field(repr=False)
    host: str
    database: str
    query: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _URL.fullmatch(text.strip())):
            raise UserError(
                "data.postgres is not a URL such as postgresql://app@localhost:5432/postgres.",
                "In a password, write @ as %40 and / as %2F.",
            )
        return cls(**match.groupdict(default=""))

    @property
    def options(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self.query.split("&") if pair)
        return {name: value for name, _, value in pairs}

    @property
    def passwords(self) -> list[str]:
        written = [self.password, *(self.options.get(name, "") for name in _SECRET_OPTIONS)]
        return [form for each in written if each for form in (each, unquote(each))]

    @property
    def public(self) -> str:
        """Give the URL without its passwords."""
        options = {name: value for name, value in self.options.items() if name not in _SECRET_OPTIONS}
        return self._join(self.scheme, "", self.database, options)

    def naming(self, database: str) -> str:
        """Give the URL of another database on the same server."""
        options = {name: value for name, value in self.options.items() if name != "dbname"}
        return self._join(self.scheme, self.password, database, options)

    def for_libpq(self, known_options: set[str]) -> str:
        """Leave out what only the service's own driver knows, such as `+asyncpg` or Prisma's `schema`."""
        options = {name: value for name, value in self.options.items() if name in known_options}
        return self._join("postgresql", self.password, self.database or "postgres", options)

    def _join(self, scheme: str, password: str, database: str, options: dict[str, str]) -> str:
        login = f"{self.user}:{password}" if password else self.user
        query = "&".join(f"{name}={value}" for name, value in options.items())
        return f"{scheme}://{login}{'@' * bool(login)}{self.host}/{database}{'?' * bool(query)}{query}"
