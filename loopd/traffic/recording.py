"""What the proxy saw in one pass, and the signs that the proxy itself changed the results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from loopd.results import Results
from loopd.traffic.calls import Call, header
from loopd.traffic.proxy import Proxy, Turn

_COMPRESSED = re.compile(rb"\n[Cc]ontent-[Ee]ncoding:")


@dataclass
class Recording:
    """The traffic of one run of the suite against one service, parsed on first use."""

    proxy: Proxy
    results: Results

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return tuple(self._parse(self.proxy.turns))

    def shows_the_services_port(self) -> bool:
        """Tell whether the suite was shown an address of the service that is not the one in TARGET_URL."""
        port = self.proxy.service_port
        # The port comes first, so that the search is for a fixed string.
        address = re.compile(rf"{port}(?!\d)(?:(?<=[\w\]]:{port})|(?<=%3[Aa]{port}))".encode())
        turns = self.proxy.turns
        compressed = self._parse([turn for turn in turns if _COMPRESSED.search(turn.received)])
        is_in_the_clear = any(address.search(turn.received) for turn in turns)
        return is_in_the_clear or any(address.search(call.reply.body) for call in compressed if call.reply)

    def may_have_been_turned_away(self) -> bool:
        """Tell whether a reply looks like that of a service which checks Host or Origin against its own port."""
        here = f":{self.proxy.port}"
        for call in self.calls:
            status, headers = call.reply.status if call.reply else 0, call.request.headers
            has_origin = here in header(headers, "origin") or here in header(headers, "referer")
            blames_host = call.reply and re.search(rb"(?i)\bhost\b", call.reply.body[:1000])
            if status == 421 or (status in (400, 403) and (has_origin or blames_host)):
                return True
        return False

    def _parse(self, turns: Sequence[Turn]) -> list[Call]:
        if not turns:
            return []
        from loopd.traffic.parsing import parse  # noqa: PLC0415

        return list(parse(turns, self.proxy.origin))
