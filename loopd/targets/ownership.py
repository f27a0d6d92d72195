"""Make sure that a pass's replies came from the service that loopd started.

That is so if every socket that listens at the address belongs to the service's processes. A container, or a service
that another daemon runs, cannot be traced like that. Then the address must stop answering when the service is stopped.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from loopd.errors import CannotJudge
from loopd.system import listeners, orphans
from loopd.system.polling import poll
from loopd.system.service import Service
from loopd.targets.address import ServiceAddress

USE_A_FREE_PORT = "Stop that process, or drop target.url and put {port} in target.start."


class Ownership:
    def __init__(self, service: Service, address: ServiceAddress) -> None:
        self.service = service
        self.address = address
        self._own: set[int] = set()
        self._at_start: set[int] | None = None  # the sockets that listened when it became ready
        self._is_traced = True

    def check_when_ready(self) -> None:
        if self._at_start is None:
            self._at_start = self._trace()

    @contextmanager
    def checked_stop(self) -> Iterator[None]:
        """Check before and after the block, which stops the service."""
        at_start, self._at_start = self._at_start, None
        if at_start is None:
            yield
            return
        now = self._trace()
        untraced_has_left = at_start - self._own - now
        ours_has_left = at_start & self._own and not now & self._own
        if now and (untraced_has_left or ours_has_left):
            raise CannotJudge(f"Port {self.address.port} changed hands during the pass.", USE_A_FREE_PORT)
        yield
        if not self._is_traced and not poll(lambda: not self.address.is_served(), orphans.GRACE_SECONDS):
            raise CannotJudge(
                f"{self.address.url} still answers after the service was stopped, "
                "so the replies may have come from a process that this run did not start.",
                f"{USE_A_FREE_PORT} If it is the service itself, have target.stop end it.",
            )

    def _trace(self) -> set[int]:
        """Give the sockets that listen now, and note which are the service's. Raise if one is another run's."""
        sockets = listeners.listening(self.address.host, self.address.port)
        if sockets - self._own:
            self._own |= sockets & listeners.held_by([os.getpid(), *(each.pid for each in self.service.processes())])
        untraced = sockets - self._own
        self._is_traced &= bool(sockets) and not untraced
        if untraced and (pid := self._other_service_holding(untraced)):
            raise CannotJudge(
                f"The service of another loopd run (process {pid}) listens at {self.address.url}.", USE_A_FREE_PORT
            )
        return sockets

    def _other_service_holding(self, sockets: set[int]) -> int | None:
        ours = (None, self.service.tag, os.environ.get(orphans.SERVICE_TAG))
        for each in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if each.environ().get(orphans.SERVICE_TAG) not in ours and sockets & listeners.held_by([each.pid]):
                    return each.pid
        return None
