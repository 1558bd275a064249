"""The experiment's SQLite database, schema version 2. A returned write is on disk."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pandas as pd

from ..core import InputError
from ..responses.answers import COLUMNS

FILE = "answers.sqlite"

# Each script makes the next version, so a new database and an old one go the same way.
_VERSIONS = [
    """
CREATE TABLE participants (
    participant TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL UNIQUE,
    stimuli_hash TEXT NOT NULL,
    trials TEXT NOT NULL,  -- JSON: image and direction; for a choice, also scale and changed side
    platform TEXT NOT NULL,  -- JSON: the recruiting platform's ids
    completion_code TEXT NOT NULL,
    consented_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);
CREATE TABLE answers (
    participant TEXT NOT NULL REFERENCES participants,
    trial INTEGER NOT NULL,
    image TEXT NOT NULL,
    direction TEXT NOT NULL,
    scale INTEGER NOT NULL,
    gave_up INTEGER NOT NULL,
    largest_scale INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    screen_width INTEGER NOT NULL,
    screen_height INTEGER NOT NULL,
    pixel_ratio REAL NOT NULL,
    zoom INTEGER NOT NULL,  -- device pixels along one side of an image pixel
    path TEXT NOT NULL,  -- JSON: [milliseconds, scale] for each step shown
    answered_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    PRIMARY KEY (participant, trial)
);
""",
    """
ALTER TABLE participants ADD COLUMN task TEXT NOT NULL DEFAULT 'adjustment';
ALTER TABLE participants ADD COLUMN released INTEGER NOT NULL DEFAULT 0;
ALTER TABLE answers ADD COLUMN gamut TEXT;
ALTER TABLE answers ADD COLUMN distance_cm REAL;
ALTER TABLE answers ADD COLUMN pixels_per_degree REAL;
CREATE TABLE choices (
    participant TEXT NOT NULL REFERENCES participants,
    image TEXT NOT NULL,
    direction TEXT NOT NULL,
    scale INTEGER NOT NULL,
    correct INTEGER NOT NULL,
    trial INTEGER NOT NULL,
    changed TEXT NOT NULL,  -- left or right
    chosen TEXT NOT NULL,
    duration_ms INTEGER NOT NULL,
    screen_width INTEGER NOT NULL,
    screen_height INTEGER NOT NULL,
    pixel_ratio REAL NOT NULL,
    zoom INTEGER NOT NULL,
    gamut TEXT,
    distance_cm REAL,
    pixels_per_degree REAL,  -- image pixels; NULL if the screen was not measured
    answered_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    PRIMARY KEY (participant, trial)
);
""",
]
VERSION = len(_VERSIONS)


def connect(folder: Path, writing: bool = False) -> sqlite3.Connection:
    """Open the study's database. Only for `writing` is it created, or brought up to date."""
    file = folder / FILE
    connection = None
    try:
        connection = sqlite3.connect(file, timeout=30, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        # A rollback journal keeps everything in the one file, so copying it is a backup. With one,
        # only EXTRA holds the last commit through a power cut.
        connection.execute("PRAGMA synchronous = EXTRA")
        if (version := _version(connection)) <= VERSION:
            if writing:  # this writes even with nothing to add, so a read-only disk shows at once
                steps = "".join(_VERSIONS[version:])
                stamp = f"PRAGMA user_version = {VERSION}"
                connection.executescript(f"BEGIN IMMEDIATE; {steps} {stamp}; COMMIT;")
            return connection
        fault = f"has schema version {version}, and this jndkit reads {VERSION}. Upgrade."
    except sqlite3.Error as error:
        verb = "written" if writing else "opened"
        fault = f"cannot be {verb} ({error}). Check its permissions, or restore it from a copy."
    if connection:
        connection.close()
    raise InputError(f"{file} {fault}")


def has_participants(folder: Path) -> bool:
    return not _query(folder, "SELECT 1 FROM participants").empty


def read_answers(folder: Path) -> pd.DataFrame | None:
    """All that is stored, unfinished runs included: a trials table or a responses table."""
    query = (
        "SELECT {0}.*, stimuli_hash, completion_code, platform "
        "FROM {0} JOIN participants USING (participant) ORDER BY participant, trial"
    )
    if len(table := _query(folder, query.format("choices"), since=2)):
        table = table.astype({"scale": float, "correct": bool})
    elif len((table := _query(folder, query.format("answers"))).columns):
        table = table.astype({"scale": float, "gave_up": bool})
        table = table[COLUMNS + [name for name in table.columns if name not in COLUMNS]]
    else:
        return None
    platform = pd.DataFrame([json.loads(ids) for ids in table.pop("platform")], dtype=object)
    return table.join(platform)


def _version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _query(folder: Path, query: str, since: int = 1) -> pd.DataFrame:
    """Empty, and without columns, unless there is a database of the version `since` or later."""
    if not (folder / FILE).exists():
        return pd.DataFrame()
    with contextlib.closing(connect(folder)) as connection:
        return pd.read_sql(query, connection) if _version(connection) >= since else pd.DataFrame()
