"""The experiment's web server."""

import contextlib
import functools
import os
import secrets
import socket
import sqlite3
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from ..core import InputError, PathLike, to_csv
from ..stimuli import Ray
from ..study import load_study
from ..study.folder import find_folder
from . import _materials as materials
from . import _packing as packing
from ._limits import MAX_BODY_BYTES, RateLimit, add_headers, address
from ._materials import PAGES, STATIC, Key
from ._messages import Adjustment, Choice, Enrolment
from ._sessions import ID_KEYS, Sessions
from ._status import IDLE_MINUTES, overview
from .database import read_answers
from .freezing import freeze


class _WrongToken(Exception):
    pass


def researcher_token(folder: Path) -> str:
    """`JNDKIT_TOKEN`, or else a random one that is kept in the study's folder."""
    if token := os.environ.get("JNDKIT_TOKEN"):
        return token
    file = folder / ".token"
    if not file.exists() or not file.read_text().strip():
        file.touch(mode=0o600)
        file.write_text(secrets.token_urlsafe(24))
    return file.read_text().strip()


def create_app(study: PathLike) -> FastAPI:
    """The ASGI application for a study folder. Stimuli are frozen first, if they are not yet."""
    freeze(study)
    loaded, folder = load_study(study), find_folder(study)
    trials, choosing = loaded.trials(), loaded.protocol.forced_choice
    config = materials.client_config(loaded, loaded.protocol, trials) | {"id_keys": ID_KEYS}
    limits = materials.limits_of(loaded, materials.stimulus_keys(loaded), trials)
    sessions = Sessions(loaded, limits)
    secret, client = researcher_token(folder), materials.script()
    # A classroom shares one address, so its limits are far wider than one participant's.
    per_address, per_person = (
        RateLimit(requests=6000, seconds=30),
        RateLimit(requests=200, seconds=10),
    )
    enrolments, wrong_tokens = (
        RateLimit(requests=400, seconds=200),
        RateLimit(requests=30, seconds=60),
    )

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        sessions.close()

    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None, lifespan=lifespan)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.middleware("http")(add_headers)

    @functools.lru_cache(maxsize=128)
    def packed(key: Key | None) -> bytes:
        return packing.pack_ray(loaded.ray(*key) if key else materials.practice_ray())

    @functools.lru_cache(maxsize=128)
    def ray(key: Key) -> Ray:
        return loaded.ray(*key)

    @functools.cache
    def last_scale(key: Key) -> int:
        return packing.last_scale(loaded.ray(*key))

    async def anybody(request: Request) -> None:
        per_address.spend(address(request))

    async def bearer(request: Request) -> str:
        return request.headers.get("authorization", "").removeprefix("Bearer ")

    Token = Annotated[str, Depends(bearer)]

    def participant(request: Request, token: Token) -> sqlite3.Row:
        person = sessions.find(token)
        if person is None:
            wrong_tokens.spend(address(request))
            raise HTTPException(401, "This session is unknown. Reload the page.")
        per_person.spend(person["participant"])
        return person

    async def researcher(request: Request, header: Token, token: str = "") -> None:
        if not secrets.compare_digest((token or header).encode(), secret.encode()):
            wrong_tokens.spend(address(request))
            raise _WrongToken

    @app.exception_handler(_WrongToken)
    def locked(request: Request, error: _WrongToken) -> Response:
        return HTMLResponse(PAGES.get_template("status.html").render(title=loaded.title), 401)

    Person = Annotated[sqlite3.Row, Depends(participant)]
    public, private = [Depends(anybody)], [Depends(anybody), Depends(researcher)]

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        return JSONResponse(
            {"detail": f"{'.'.join(map(ascii, fault['loc']))}: {fault['msg']}"}, 422
        )

    @app.get("/", dependencies=public)
    def page() -> Response:
        return HTMLResponse(PAGES.get_template("page.html").render(title=loaded.title))

    @app.get("/client.js", dependencies=public)
    def script() -> Response:
        return Response(client, media_type="text/javascript")

    @app.get("/client.css", dependencies=public)
    def style() -> Response:
        return FileResponse(STATIC / "client.css", media_type="text/css")

    @app.get("/api/study", dependencies=public)
    def settings() -> Any:
        return config

    @app.get("/api/session", dependencies=public)
    def resume(token: Token) -> Any:
        person = sessions.find(token)
        return person and sessions.state(person)

    @app.post("/api/admission", dependencies=public)
    def admit(enrolment: Enrolment) -> None:
        sessions.admit(enrolment.query)

    @app.post("/api/session", dependencies=public)
    def enrol(request: Request, token: Token, enrolment: Enrolment) -> Any:
        enrolments.spend(address(request))
        if not 32 <= len(token) <= 200:
            raise HTTPException(401, "Send a random bearer token of 32 to 200 characters.")
        return sessions.state(sessions.enrol(token, enrolment.query))

    @app.get("/api/trials/{trial}")
    def stimulus(trial: int, person: Person) -> Response:
        due = sessions.due(person, trial) if trial else None
        if due and due.scale and due.changed:
            content = packing.pack_choice(ray(due.key), due.scale, due.changed)
        else:
            content = packed(due.key if due else None)
        return Response(content, media_type="application/octet-stream")

    @app.get("/api/trials/{trial}/original")
    def original(trial: int, person: Person) -> Response:
        content = packing.pack_original(ray(sessions.due(person, trial).key))
        return Response(content, media_type="application/octet-stream")

    Answer: Any = Choice if choosing else Adjustment

    @app.put("/api/trials/{trial}")
    def submit(request: Request, trial: int, answer: Answer, person: Person) -> Any:
        if isinstance(answer, Adjustment) and answer.largest_scale > last_scale(
            sessions.due(person, trial).key
        ):
            raise HTTPException(422, "This scale lies beyond the end of the trial.")
        # The first answer stands. With this header, a client asks to hear if that is another one.
        if not sessions.record(person, trial, answer) and "if-none-match" in request.headers:
            raise HTTPException(412, "This trial has another answer already.")
        return sessions.state(person)

    @app.get("/status", dependencies=private)
    def status() -> Response:
        values = {"title": loaded.title, "forced_choice": choosing, "idle_minutes": IDLE_MINUTES}
        people = overview(loaded, *sessions.tables())
        page = PAGES.get_template("status.html")
        return HTMLResponse(page.render(token=secret, people=people, **values))

    @app.post("/release", dependencies=private)
    def release(participant: str) -> Response:
        sessions.release(participant)
        return RedirectResponse(f"status?token={quote(secret, safe='')}", 303)

    @app.get("/responses.csv", dependencies=private)
    def download() -> Response:
        headers = {"Content-Disposition": 'attachment; filename="responses.csv"'}
        return Response(to_csv(read_answers(folder)), headers=headers, media_type="text/csv")

    return app


def serve(study: PathLike, host: str, port: int, announce: Callable[[str, str], None]) -> None:
    """Serve until interrupted. `announce` gets the address and the token once the port is open."""
    app = create_app(study)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Try another --port.") from None
    # Sockets that asyncio did not make itself would otherwise delay each small reply by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = f"[{host}]" if ":" in host else host
    announce(f"http://{shown}:{listener.getsockname()[1]}/", researcher_token(find_folder(study)))
    # No access log: addresses hold participants' ids and the researcher's token.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
