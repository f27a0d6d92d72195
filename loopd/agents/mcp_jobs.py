"""Keep a tool call going in the background, for clients that end any call after a minute."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

WAIT_SECONDS = 40
KEPT_JOBS = 20


class JobState(BaseModel):
    job: int
    done: bool = Field(description="If false, call `wait` with this job")
    progress: str
    result: dict[str, Any] | None = Field(description="The tool's own answer, once done")


@dataclass
class BackgroundJob:
    progress: str = "Waiting for its turn"


current_job: ContextVar[BackgroundJob | None] = ContextVar("current_job", default=None)


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[int, tuple[BackgroundJob, asyncio.Task[dict[str, Any]]]] = {}
        self._last = 0

    def start(self, work: Callable[[], Awaitable[dict[str, Any]]]) -> int:
        job = BackgroundJob()

        async def run() -> dict[str, Any]:
            current_job.set(job)
            return await work()

        self._last += 1
        self._jobs[self._last] = job, asyncio.create_task(run())
        for number in [number for number, (_, task) in self._jobs.items() if task.done()][:-KEPT_JOBS]:
            del self._jobs[number]
        return self._last

    async def wait(self, number: int, seconds: float) -> JobState:
        """Wait for a job to end, or for so long. Giving up on the wait does not stop the job."""
        if number not in self._jobs:
            raise ToolError(f"There is no job {number}. `start` gives a job's number.")
        job, task = self._jobs[number]
        await asyncio.wait([task], timeout=seconds)
        return JobState(
            job=number, done=task.done(), progress=job.progress, result=task.result() if task.done() else None
        )
