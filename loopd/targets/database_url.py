"""Take a PostgreSQL URL apart, without loading a driver."""

import re
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import quote, unquote, unquote_plus

from loopd.errors import UserError

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?(?:\+\w+)?)://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<host>[^@/?\s]*)(?:/(?P<database>[^@/?]*))?(?:\?(?P<query>[^=&]+=.*))?"
)
_SECRET_OPTIONS = ("password", "sslpassword")
_ABOUT_THE_WAY = re.compile(r"host|hostaddr|port|ssl\w*|channel_?[bB]inding|gssencmode")
# What node-postgres, JDBC, Npgsql and others write, without dashes, and libpq's word for it.
_SSL_MODES = {
    **dict.fromkeys(("noverify", "true", "1"), "require"),
    **dict.fromkeys(("false", "0"), "disable"),
    "verifyca": "verify-ca",
    "verifyfull": "verify-full",
}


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

    def through(self, host: str, port: int, is_encrypted: bool) -> Self:
        """Give the URL of a relay, which takes no TLS. Drivers differ in how that is said, and in their default."""
        options = {name: value for name, value in self.options.items() if not _ABOUT_THE_WAY.fullmatch(name)}
        takes_sslmode = "+" not in self.scheme and "ssl" not in self.options
        if "sslmode" in self.options or (is_encrypted and takes_sslmode):
            options["sslmode"] = "disable"
        return replace(self, host=f"{host}:{port}", query=_query(options))

    def for_libpq(self, known_options: set[str]) -> str:
        """Say the same as libpq reads it, less what only the service's driver knows, such as Prisma's `schema`."""
        options = {name: unquote(value) for name, value in self.options.items()}
        if mode := options.get("sslmode") or options.get("ssl"):
            options["sslmode"] = _SSL_MODES.get(re.sub("[-_]", "", mode.lower()), mode.lower())
        if "options" in options:  # a space may be written as in a form
            options["options"] = unquote_plus(self.options["options"])
        encoded = {name: quote(value, safe="") for name, value in options.items() if name in known_options and value}
        return self._join("postgresql", self.password, self.database or "postgres", encoded)

    def _join(self, scheme: str, password: str, database: str, options: dict[str, str]) -> str:
        login = f"{self.user}:{password}" if password else self.user
        query = _query(options)
        return f"{scheme}://{login}{'@' * bool(login)}{self.host}/{database}{'?' * bool(query)}{query}"


def _query(options: dict[str, str]) -> str:
    return "&".join(f"{name}={value}" for name, value in options.items())
