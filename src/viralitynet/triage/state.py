"""The state of a watch, in SQLite, so that memory use is constant and a crash loses nothing."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from hashlib import blake2b
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.triage.rate_limiter import TokenBucketState
from viralitynet.triage.votes import PostState

MAX_POSTS = 1_000_000  # alerts are never evicted
_APPLICATION_ID = int.from_bytes(b"VNet")
# The statements that lead from each format version to the next. Version 0 is an empty file.
_MIGRATIONS = (
    f"""
CREATE TABLE seen (place INTEGER PRIMARY KEY, key INTEGER UNIQUE, first REAL, latest REAL, most INTEGER);
CREATE TABLE alerts (number INTEGER PRIMARY KEY, key INTEGER UNIQUE);
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE outbox (place INTEGER PRIMARY KEY, path TEXT, start INTEGER, data BLOB, begun INTEGER DEFAULT 0);
PRAGMA application_id = {_APPLICATION_ID};
""",
    """
CREATE TABLE history (position INTEGER PRIMARY KEY, key INTEGER, stage INTEGER, probability REAL, data BLOB);
CREATE INDEX history_key ON history (key, stage);
CREATE TABLE notifications (target TEXT, alert INTEGER, body TEXT, failure_count INTEGER DEFAULT 0);
-- The priorities of version 1 are on another scale. The clock and the tokens stay.
UPDATE notes SET value = json_set(json_remove(CAST(value AS TEXT), '$.periods'), '$.seen_count', 3)
WHERE name = 'budget';
""",
)
FORMAT_VERSION = len(_MIGRATIONS)
_TABLES = ("seen", "alerts", "notes", "outbox", "history", "notifications")


class WatchState:
    """Without `path`, the database is temporary. `fresh` clears it."""

    def __init__(self, path: str | Path | None = None, *, fresh: bool = False) -> None:
        self.path, self._lock = path, threading.RLock()
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        with self._translate_errors(), ExitStack() as on_error:
            self.connection = sqlite3.connect(path or "", timeout=0, check_same_thread=False)
            on_error.callback(self.close)
            self._initialize_database(fresh)
            on_error.pop_all()

    def _initialize_database(self, fresh: bool) -> None:
        self.connection.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA secure_delete = ON;")
        if (
            self._query_int("PRAGMA page_count")
            and self._query_int("PRAGMA application_id") != _APPLICATION_ID
        ):
            raise InputError("not_a_state", t"{self.path} is not a watch state. Choose another `state`.")
        version = self._query_int("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise InputError("newer_state", t"{self.path} is from a later version. Upgrade viralitynet.")
        if statements := "".join(_MIGRATIONS[version:]):
            self.connection.executescript(
                f"BEGIN; {statements} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )
        self.connection.executescript("PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE; COMMIT;")
        with self.connection:
            for table in _TABLES if fresh else ():
                self.connection.execute(f"DELETE FROM {table}")

    def close(self) -> None:
        with self._lock:
            self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Threads share the connection, so their transactions run one at a time."""
        with self._lock, self._translate_errors(), self.connection:
            yield

    def load_post(self, key: int) -> PostState | None:
        row = self.connection.execute("SELECT first, latest, most FROM seen WHERE key = ?", [key]).fetchone()
        return PostState(*row) if row else None

    def save_post(self, key: int, post: PostState) -> None:
        query = "INSERT OR REPLACE INTO seen VALUES (NULL, ?, ?, ?, ?)"
        self.connection.execute(query, [key, post.first_minutes, post.latest_minutes, post.max_total])

    def evict_old_posts(self) -> None:
        self.connection.execute(
            "DELETE FROM seen WHERE place <= (SELECT max(place) FROM seen) - ?", [MAX_POSTS]
        )

    def has_posts(self) -> bool:
        return bool(self._query_int("SELECT EXISTS (SELECT 1 FROM seen)"))

    def is_flagged(self, key: int) -> bool:
        return bool(self._query_int("SELECT count(*) FROM alerts WHERE key = ?", key))

    def add_alert(self, key: int) -> int:
        """Return the alert's number, counted from 1."""
        return self.connection.execute("INSERT INTO alerts (key) VALUES (?)", [key]).lastrowid or 0

    def count_notifications(self, target: str | None = None) -> int:
        with self._lock:
            query = "SELECT count(*) FROM notifications WHERE target = coalesce(?, target)"
            return self._query_int(query, target)

    def read_value[T](self, name: str, value_type: type[T]) -> T:
        row = self.connection.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return msgspec.json.decode(row[0], type=value_type) if row else value_type()

    def write_value(self, name: str, value: object) -> None:
        self.connection.execute("REPLACE INTO notes VALUES (?, ?)", [name, msgspec.json.encode(value)])

    def _query_int(self, query: str, *parameters: object) -> int:
        return int(self.connection.execute(query, parameters).fetchone()[0])

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        path = self.path or "a temporary file"
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                message = t"Another watch is using {path}. Stop it, or choose another `state`."
                raise InputError("state_in_use", message) from error
            message = t"Cannot store the state in {path}: {str(error)}. Choose another `state`."
            raise InputError("state_unusable", message) from error


@contextmanager
def open_state(
    model: Path,
    budget: float | None,
    feeds: Sequence[str],
    path: Path | None,
    output: Path | None,
    fresh: bool,
    filters: Mapping[str, object],
) -> Iterator[WatchState]:
    """Open `path`, or else a state beside `output`, or else one that is named by the other arguments."""
    path = path or (output and output.with_name(f"{output.name}.state"))
    is_default_for_stdin = path is None and not feeds
    if path is None and (feeds or budget):
        directory = user_state_path("viralitynet") / "watch"
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        given_filters = [(name, value) for name, value in filters.items() if value not in (None, [])]
        digest = blake2b(
            ascii([str(model.absolute()), list(feeds) or budget, *given_filters]).encode(), digest_size=8
        )
        path = directory / f"{digest.hexdigest()}.state"
    try:
        state = WatchState(path, fresh=fresh)
    except InputError as error:
        if error.code != "state_in_use" or not is_default_for_stdin:
            raise
        log.warning("Another watch has this model and budget. Set `state` for this one to survive a restart.")
        state, path = WatchState(), None
    with closing(state):
        if state.has_posts():
            log.info("Resuming from %s without repeating its alerts. Use `fresh` to start over.", path)
        yield state
        watermark = state.read_value("budget", TokenBucketState).watermark or 0
        is_default_for_stdin &= not state.count_notifications()
    # A finished replay of an archive leaves no state, so that it can be repeated.
    if path and is_default_for_stdin and watermark < timeutils.get_current_time() - timeutils.DAY:
        path.unlink(missing_ok=True)
