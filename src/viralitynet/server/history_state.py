"""Where a server records the posts of its history files."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from hashlib import blake2b
from pathlib import Path

from platformdirs import user_state_path

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.triage.live_history import LiveHistory
from viralitynet.triage.state import WatchState


@contextmanager
def open_live_history(
    model: Path, history: Sequence[Path], path: Path | None = None, *, fresh: bool = False
) -> Iterator[LiveHistory | None]:
    """Open the state at `path`, or else the one named by `model` and `history`. `fresh` clears it."""
    if not history:
        if path or fresh:
            raise InputError("no_history", "`state` and `fresh` apply to `history`. Give it, or omit them.")
        yield None
        return
    try:
        state = WatchState(path or _build_default_path(model, history), fresh=fresh)
    except InputError as error:
        if path or error.code != "state_in_use":
            raise
        log.warning("Another server follows these files. Set `state` for this one to survive a restart.")
        state = WatchState()
    with closing(state):
        yield LiveHistory(state)


def _build_default_path(model: Path, history: Sequence[Path]) -> Path:
    directory = user_state_path("viralitynet") / "serve"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = ascii([str(path.absolute()) for path in (model, *history)])
    return directory / f"{blake2b(names.encode(), digest_size=8).hexdigest()}.state"
