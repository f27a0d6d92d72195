"""Work out how newman can run a Postman collection so that every request goes to the target, and none elsewhere."""

import re
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from loopd.languages.postman import VARIABLE, PostmanCollection, PostmanRequest

_NAME = r"[\w. -]+"
_ADDRESS = re.compile(
    rf"(?:(?P<scheme>https?|\{{\{{(?P<scheme_name>{_NAME})}}}})://)?\{{\{{(?P<host>{_NAME})}}}}"
    rf"(?::\{{\{{(?P<port>{_NAME})}}}})?(?P<rest>.*)",
    re.DOTALL,
)
_SENT_BY_SCRIPT = re.compile(r"\bsendRequest\s*\(\s*(?:\{[^{}]*?\burl[\"']?\s*:\s*)?(.*)")
_MOVES_THE_REQUEST = re.compile(r"\brequest\.url\s*(?:=(?!=)|\.update\(|\.(?:host|port|protocol)\s*=(?!=))")


class FixedAddress(Exception):
    """Its text says why some request might not go to the target."""


def address_variables(collection: PostmanCollection, environment: Mapping[str, str], has_port: bool) -> dict[str, str]:
    """Give each variable of the address with the shell's words for its value, or raise FixedAddress."""
    values = {**collection.variables, **environment}
    found: dict[str, str] = {}
    origins: dict[str, str] = {}
    for request in collection.requests:
        address = _ADDRESS.fullmatch(request.url.strip())
        if not address or (address["port"] and not has_port) or not _is_only_a_path(address, values):
            raise FixedAddress(f"its request {request.name!r} does not take its whole address from a variable")
        value = _resolved(values.get(address["host"], ""), values)
        old = _split(value)
        origins[address["host"]] = old.netloc
        for name, words in _pointed_at_target(address, old.path).items():
            if found.setdefault(name, words) != words:
                raise FixedAddress(f"it uses {{{{{name}}}}} for different parts of an address")
    if len(origins) > 1 and (len(set(origins.values())) > 1 or not all(origins.values())):
        raise FixedAddress(f"it may call more than one service: {', '.join(origins)}")
    for request in collection.requests:
        _check_scripts(request, list(found))
    return found


def _split(value: str) -> SplitResult:
    try:
        return urlsplit(value if "://" in value else f"//{value}")
    except ValueError:
        raise FixedAddress("the value of its address variable is not a URL") from None


def _resolved(text: str, values: Mapping[str, str]) -> str:
    """Fill in the variables that a value names, and those that they name in turn."""
    return VARIABLE.sub(
        lambda name: _resolved(values[name[1]], {**values, name[1]: ""}) if name[1] in values else name[0], text
    )


def _is_only_a_path(address: re.Match[str], values: Mapping[str, str]) -> bool:
    """Tell whether what follows the variable is a path, and not more of the host's name."""
    rest = _resolved(address["rest"], values)
    return not rest or rest[0] in "/?#" or _resolved(values.get(address["host"], ""), values).endswith("/")


def _pointed_at_target(address: re.Match[str], path: str) -> dict[str, str]:
    if not re.fullmatch(r"[\w./~%-]*", path):
        raise FixedAddress(f"the path in {{{{{address['host']}}}}} is not plain text")
    host = "${TARGET_URL#*://}" if address["scheme"] else "$TARGET_URL"
    found = {address["host"]: host + path}
    if address["port"]:
        # The shell cannot take off both the scheme and the port in one step.
        bare = "$(echo ${TARGET_URL%:*} | cut -d/ -f3)" if address["scheme"] else "${TARGET_URL%:*}"
        found = {address["host"]: bare, address["port"]: "${TARGET_URL##*:}"}
    return found | ({address["scheme_name"]: "${TARGET_URL%%:*}"} if address["scheme_name"] else {})


def _check_scripts(request: PostmanRequest, names: list[str]) -> None:
    named = rf"""["'`](?:{"|".join(map(re.escape, names))})["'`]"""
    if re.search(rf"\.(?:(?:un)?set|clear)\w*\(\s*(?:{named}|\))", request.scripts):
        raise FixedAddress(f"a script of {request.name!r} changes the variable of the address")
    if _MOVES_THE_REQUEST.search(request.scripts):
        raise FixedAddress(f"a script of {request.name!r} changes its address")
    from_variable = rf"(?:`\$\{{)?pm\.(?:variables|environment)\.get\({named}\)"
    if not all(re.match(from_variable, url) for url in _SENT_BY_SCRIPT.findall(request.scripts)):
        raise FixedAddress(f"a script of {request.name!r} sends a request that may not go to the target")
