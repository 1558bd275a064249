"""Participants' sessions: enrolling, resuming and answering. Every step is safe to repeat."""

import functools
import hashlib
import json
import secrets
import sqlite3
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd
from fastapi import HTTPException

from ..core import InputError
from ..study import Study
from . import database
from ._materials import Key, scheduled
from ._messages import Adjustment, Choice, Conditions
from .staircase import next_scale

ID_KEYS = ("PROLIFIC_PID", "workerId", "participant")
_PLATFORM_KEYS = ("PROLIFIC_PID", "STUDY_ID", "SESSION_ID", "workerId", "assignmentId", "hitId")
# The address names where MTurk wants its form, and must not send people anywhere else.
_MTURK = ("https://www.mturk.com", "https://workersandbox.mturk.com")


class Due(NamedTuple):
    """One trial of one participant. Only a forced choice has a scale and a changed side."""

    image: str
    direction: str
    scale: int | None = None
    changed: str | None = None

    @property
    def key(self) -> Key:
        return self.image, self.direction


class Sessions:
    """`limits` gives each ray's end, where its staircase starts."""

    def __init__(self, study: Study, limits: Mapping[Key, int]) -> None:
        assert study.folder is not None
        self._study, self._limits, protocol = study, limits, study.protocol
        self._table = "choices" if protocol.forced_choice else "answers"
        self._count = len(study.trials())
        self._db, self._lock = database.connect(study.folder, writing=True), threading.RLock()
        if other := self._rows("SELECT task FROM participants WHERE task != ?", protocol.task):
            self.close()
            raise InputError(
                f"{study.folder / 'study.toml'}: protocol.task is {protocol.task!r}, but people "
                f"have started on {other[0][0]!r}. Undo the change, or move {database.FILE} away."
            )
        if protocol.completion_code:  # those who have finished keep on record the code they got
            self._write(
                "UPDATE participants AS p SET completion_code = ? WHERE json_array_length(trials) "
                f"> (SELECT count(*) FROM {self._table} WHERE participant = p.participant)",
                protocol.completion_code,
            )

    def close(self) -> None:
        self._db.close()

    def find(self, token: str) -> sqlite3.Row | None:
        rows = self._rows("SELECT * FROM participants WHERE token_hash = ?", _hashed(token))
        return rows[0] if rows else None

    def admit(self, query: dict[str, str]) -> None:
        """Refuse somebody whom `enrol` would refuse. This stores nothing."""
        name = _identify(query)[0]
        if known := self._rows("SELECT released FROM participants WHERE participant = ?", name):
            if not known[0]["released"]:
                raise HTTPException(
                    409,
                    "This id has already started in another browser or window. Go on there, or "
                    "ask the researcher to release the id.",
                )
        elif self._rows("SELECT count(*) FROM participants")[0][0] >= self._most:
            raise HTTPException(403, "This study is full.")

    def enrol(self, token: str, query: dict[str, str]) -> sqlite3.Row:
        """Start a session, take over a released one, or bring the platform's ids up to date."""
        name, platform = _identify(query)
        name = name or f"p{secrets.token_hex(6)}"
        protocol, trials = self._study.protocol, json.dumps(self._plan(name))
        with self._lock:
            if not self.find(token):
                self.admit(query)
                self._write(
                    "INSERT INTO participants (participant, token_hash, stimuli_hash, trials, "
                    "task, completion_code, platform) VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT "
                    "(participant) DO UPDATE SET token_hash = excluded.token_hash, released = 0",
                    *(name, _hashed(token), self._study.stimuli_hash, trials, protocol.task),
                    protocol.completion_code or f"C{secrets.token_hex(4).upper()}",
                    json.dumps(platform, separators=(",", ":")),
                )
            self._write(
                "UPDATE participants SET platform = json_patch(platform, ?1) WHERE token_hash = ?2 "
                "AND participant = ?3 AND platform != json_patch(platform, ?1)",
                *(json.dumps(platform), _hashed(token), name),
            )
            person = self.find(token)
        assert person is not None
        return person

    def release(self, name: str) -> None:
        """Let the next browser that gives this id go on with it."""
        if not self._write("UPDATE participants SET released = 1 WHERE participant = ?", name):
            raise HTTPException(404, "Nobody has this id.")

    def due(self, person: sqlite3.Row, trial: int) -> Due:
        """A staircase follows from the stored trials alone, so any restart resumes it."""
        trials = _planned(person["trials"])
        if not 1 <= trial <= len(trials):
            raise HTTPException(404, f"There is no trial {trial}.")
        if trial > self._next(person):
            raise HTTPException(409, f"Trial {trial} is not due yet.")
        due = trials[trial - 1]
        if not due.changed or due.scale:
            return due
        earlier = self._rows(
            "SELECT correct FROM choices WHERE participant = ? AND trial < ? AND image = ? AND "
            "direction = ? ORDER BY trial",
            *(person["participant"], trial, *due.key),
        )
        return due._replace(scale=next_scale((row[0] for row in earlier), self._limits[due.key]))

    def record(self, person: sqlite3.Row, trial: int, answer: Conditions) -> bool:
        """Returns once the trial is on disk: whether this answer stands, and not an earlier one."""
        due, name = self.due(person, trial), person["participant"]
        values = answer.model_dump() | {"participant": name, "trial": trial}
        values |= {"image": due.image, "direction": due.direction}
        if isinstance(answer, Adjustment):
            values["path"] = json.dumps(answer.path, separators=(",", ":"))
        elif isinstance(answer, Choice):
            values |= {"scale": due.scale, "changed": due.changed}
            values["correct"] = answer.chosen == due.changed
        names, marks = ", ".join(values), ", ".join("?" * len(values))
        insert = f"INSERT INTO {self._table} ({names}) VALUES ({marks}) ON CONFLICT DO NOTHING"
        if self._write(insert, *values.values()):
            return True
        select = f"SELECT {names} FROM {self._table} WHERE participant = ? AND trial = ?"
        return dict(self._rows(select, name, trial)[0]) == values

    def state(self, person: sqlite3.Row) -> dict[str, Any]:
        count, protocol = len(_planned(person["trials"])), self._study.protocol
        state: dict[str, Any] = {"next": self._next(person)}
        if count != self._count:  # the schedule was edited after this person had started
            state["trials"] = count
        if state["next"] <= count:
            return state
        code = protocol.completion_code or person["completion_code"]
        platform = json.loads(person["platform"])
        redirect: dict[str, Any] | None = None
        if url := protocol.completion_url:
            redirect = {"url": url.replace("{code}", quote(code, safe=""))}
        elif (host := platform.get("turkSubmitTo", "").rstrip("/")) in _MTURK:
            fields = {"assignmentId": platform.get("assignmentId", ""), "code": code}
            redirect = {"url": f"{host}/mturk/externalSubmit", "fields": fields}
        return state | {"code": code, "redirect": redirect}

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Everybody who has started, and their answers."""
        people = (
            "SELECT participant, completion_code, consented_at, released, "
            "json_array_length(trials) AS trials FROM participants ORDER BY consented_at"
        )
        outcome = "correct" if self._table == "choices" else "gave_up"
        answers = (
            f"SELECT participant, image, direction, scale, {outcome}, pixels_per_degree, "
            f"answered_at FROM {self._table} ORDER BY participant, trial"
        )
        with self._lock:
            found = pd.read_sql(people, self._db), pd.read_sql(answers, self._db)
        return found[0], found[1].astype({outcome: bool, "pixels_per_degree": float})

    @property
    def _most(self) -> int:
        return self._study.protocol.max_participants

    def _plan(self, name: str) -> list[tuple[Any, ...]]:
        order = scheduled(self._study.trials(name))
        if not self._study.protocol.forced_choice:
            return [trial[:2] for trial in order]
        return [(*trial, secrets.choice(("left", "right"))) for trial in order]

    def _next(self, person: sqlite3.Row) -> int:
        query = f"SELECT count(*) + 1 FROM {self._table} WHERE participant = ?"
        return self._rows(query, person["participant"])[0][0]

    def _rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def _write(self, query: str, *values: Any) -> int:
        with self._lock, self._db:
            return self._db.execute(query, values).rowcount


def _identify(query: dict[str, str]) -> tuple[str | None, dict[str, str]]:
    """The participant's id in an address, if it has one, and the platform's ids."""
    # A platform's preview leaves its placeholders, such as {{%PROLIFIC_PID%}}, unfilled.
    wanted = (*ID_KEYS, *_PLATFORM_KEYS, "turkSubmitTo")
    given = {k: v.strip() for k, v in query.items() if k in wanted and not v.startswith("{{")}
    if not all(value.isprintable() and len(value) <= 100 for value in given.values()):
        raise HTTPException(422, "An id in the address is too long or not printable.")
    name = next(filter(None, map(given.get, ID_KEYS)), None)
    return name, {key: value for key, value in given.items() if key != "participant"}


@functools.lru_cache(maxsize=512)
def _planned(trials: str) -> list[Due]:
    return [Due(*trial) for trial in json.loads(trials)]


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
