"""The library's calls for the routes of the API and of the page, off the event loop."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException, Request

from kb.base import KnowledgeBase
from kb.display.catalogue import say
from kb.problems.problem import Problem
from kb.results import Hits
from kb.server.metrics import Metrics
from kb.server.schemas import Search, Top

# A search is bound by the processor, and every thread that has ever searched keeps memory of its own.
WORKERS = min(8, os.cpu_count() or 1)

T = TypeVar("T")


class Service:
    def __init__(self, base: KnowledgeBase) -> None:
        self.base = base
        self.metrics = Metrics()
        self._pool = ThreadPoolExecutor(WORKERS, "kb-search")

    async def in_pool(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._pool.submit(work))

    async def search(self, request: Request, arguments: Search) -> Hits:
        request.state.lang = arguments.lang
        if arguments.live and not (request.state.is_own_command or self.base.home.settings().live):
            raise HTTPException(
                403, say("This server sends nothing to GitHub; set `live = true` in its home's kb.toml.")
            )
        hits = await self.in_pool(lambda: self.base.search(arguments.text, **arguments.options()))
        self.metrics.count_search(hits)
        return hits

    async def top(self, arguments: Top) -> list[Problem]:
        return await self.in_pool(lambda: self.base.top(**arguments.model_dump(exclude={"lang"})))
