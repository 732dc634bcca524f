"""`POST /webhook`: checking GitHub's deliveries, and storing and answering them in the background."""

import asyncio
import hmac
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from urllib.parse import unquote_to_bytes

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from kb.base import KnowledgeBase
from kb.bot.comments import respond
from kb.bot.events import Event
from kb.errors import InputError, KbError, StorageError
from kb.judge import destination
from kb.language import say
from kb.store import Store

log = logging.getLogger(__name__)

MAX_WAITING = 1000  # events not yet stored; an issue's text is 64 KB at most
RETRY_SECONDS = 5.0
SHUTDOWN_SECONDS = 10.0
_FORM_FIELD = b"payload="  # GitHub's default content type sends the JSON as a form with this one field


class Worker:
    """Stores and answers events in one thread. A long sync that holds the home delays storing, but not replies."""

    def __init__(self, base: KnowledgeBase, *, post: bool) -> None:
        self._base = base
        self._post = post
        self._unanswered: deque[Event] = deque()
        self._unstored: deque[Event] = deque()
        self._obstacle = ""  # why events have to wait, which is logged once and not at every try
        self._is_stopping = False
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        if notice := destination(base.home):
            log.info(notice)

    def submit(self, event: Event) -> bool:
        """Queue an event. Returns False if there is no room for it."""
        with self._changed:
            if max(len(self._unstored), len(self._unanswered)) >= MAX_WAITING:
                return False
            self._unstored.append(event)
            if event.is_new_issue:
                self._unanswered.append(event)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="kb-webhook", daemon=True)
                self._thread.start()
            self._changed.notify()
        return True

    def stop(self) -> None:
        """Give what is waiting some time to finish. The next sync stores what does not."""
        with self._changed:
            self._is_stopping, thread = True, self._thread
            self._changed.notify()
        if thread:
            thread.join(SHUTDOWN_SECONDS)

    def _run(self) -> None:
        while True:
            # Issues that arrive from here on wait for the next round, so that their replies can draw on earlier events.
            new_issues = len(self._unanswered)
            is_current = self._catch_up()
            for _ in range(new_issues):
                self._answer(self._unanswered.popleft())
            with self._changed:
                if self._unanswered or (is_current and self._unstored):
                    continue
                if is_current or self._is_stopping:
                    self._thread = None
                    return
                self._changed.wait(RETRY_SECONDS)

    def _catch_up(self) -> bool:
        """Store and index what has come. False if that must be tried again."""
        try:
            with self._base.home.writing():
                for _ in range(len(self._unstored)):
                    self._store(self._unstored[0])
                    self._unstored.popleft()
            # An event must not start a download and hours of embedding in a home that does without vectors.
            self._base.build(vectors=self._base.status()["index"]["vectors"] > 0)
        except StorageError as error:
            if str(error) != self._obstacle:
                log.warning(say("Webhook events are waiting: {error}", error=error))
            self._obstacle = str(error)
            return False
        except Exception as error:
            _log_failure(say("The index was not updated"), error)
        self._obstacle = ""
        return True

    def _store(self, event: Event) -> None:
        try:
            with closing(Store(self._base.home.store_file)) as store:
                event.apply(store)
        except StorageError:
            raise
        except Exception as error:
            _log_failure(say("{thread} was not stored", thread=event.thread.id), error)

    def _answer(self, event: Event) -> None:
        try:
            response = respond(self._base, event, post=self._post)
            log.info("%s%s", response.summary, f"\n{response.text}" if response.text else "")
        except Exception as error:
            _log_failure(say("{thread} was not answered", thread=event.thread.id), error)


def _log_failure(what: str, error: Exception) -> None:
    """One event's failure must not end the thread that serves all the others."""
    log.error("%s: %s", what, error, exc_info=None if isinstance(error, KbError) else error)


def is_signed(secret: str, body: bytes, signature: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode())


def _event(body: bytes) -> Event | None:
    if body.startswith(_FORM_FIELD):
        body = unquote_to_bytes(body.removeprefix(_FORM_FIELD).replace(b"+", b" "))
    try:
        return Event.parse(body)
    except InputError as error:
        raise HTTPException(400, str(error)) from None


def router(base: KnowledgeBase, *, secret: str, post: bool) -> APIRouter:
    """The route. It answers before any work is done, since GitHub waits 10 seconds and never tries again."""
    worker = Worker(base, post=post)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(worker.stop)

    routes = APIRouter(lifespan=lifespan)

    @routes.post("/webhook", status_code=202)
    async def webhook(request: Request) -> Response:
        """A signed delivery from GitHub, about an issue, a discussion or a comment."""
        signature = request.headers.get("x-hub-signature-256")
        if not signature or not is_signed(secret, body := await request.body(), signature):
            raise HTTPException(401, "The signature is missing or wrong; give the webhook KB_WEBHOOK_SECRET's value.")
        event = await asyncio.to_thread(_event, body)
        if event is None:
            return JSONResponse({"status": "ignored"})
        if not worker.submit(event):
            raise HTTPException(503, "Too many events are waiting; redeliver this one later, or run `kb sync`.")
        return JSONResponse({"status": "accepted"}, 202)

    return routes
