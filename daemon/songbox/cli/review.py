"""`songbox review`."""

import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from songbox.cli.birds import BirdBatch, BirdsOption
from songbox.cli.options import ChannelOption
from songbox.cli.terminal import echo, quoted
from songbox.errors import SongboxError

BROWSER_START_S = 60


def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="Labelled recordings, as for `train`.")],
    birds: BirdsOption = False,
    pick: Annotated[
        int | None,
        Option(
            min=1, max=500, metavar="N", help="In saved song, show the N syllables that would teach most."
        ),
    ] = None,
    audio: Annotated[Path | None, Option(metavar="DIR", help="Recordings kept apart from DIR.")] = None,
    channel: ChannelOption = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, when run from a terminal.")] = True,
) -> None:
    """Correct labels on a local page. Edits are saved at once, and originals are kept."""
    from songbox.web.review.api import routes
    from songbox.web.review.birds import BirdSessions
    from songbox.web.review.session import ReviewSession
    from songbox.web.server import WebServer
    from songbox.web.tokens import make_private

    if pick and (audio or channel not in (None, 1)):
        raise SongboxError("--pick opens the song that the daemon saved, so it takes no --audio or --channel")
    batch = BirdBatch([folder]) if birds else None
    folders = batch.folders if batch else {"": folder}
    if birds and pick and not (folders := _birds_to_review(folders)):
        return
    session_of = partial(ReviewSession, channel=channel, pick=pick)
    opened = BirdSessions(
        {bird: partial(session_of, folders[bird], audio and audio / bird) for bird in folders}
    )
    try:
        server = WebServer("127.0.0.1", port, routes(opened))
    except OSError as error:
        opened.close()
        raise SongboxError(f"cannot serve on port {port}: {error.strerror}; choose another --port") from error

    # With KeyboardInterrupt, a second Ctrl-C would interrupt the wait for a save.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    first = opened.current
    size = f"{len(first.syllables.by_id):,} syllables in {len(first.recordings):,} recording(s)."
    size = f"{len(first.unchecked_picks())} picked syllables to check." if pick else size
    echo(f"{len(folders)} bird(s). {opened.shown} has {size}" if birds else size)
    make_private(sys.stdout)
    echo(f"Review them at {server.url} and press Ctrl-C here when you are done.")
    if browser and sys.stdout.isatty():
        _open_browser(server.url, stop)
    while not stop.wait(0.5):
        pass
    server.close()
    opened.close()

    sessions = opened.sessions.values()
    places = sorted({copy.parent.parent for session in sessions for copy in session.originals})
    if pick:
        left = sum(len(session.unchecked_picks()) for session in sessions)
        echo("Every edit is saved." + f" {left} picked syllable(s) are left for next time." * bool(left))
        where = quoted(str(folder)) + " --birds" * birds
        model = "models" if birds else quoted(f"{first.name}.songbox")
        echo(f"Now retrain:  songbox train {where} --out {model}")
    elif places:
        more = f" and {len(places) - 1} more such folder(s)" if places[1:] else ""
        echo(f"Every edit is saved. The originals are in {places[0]}{more}.")
    else:
        echo("No label file was changed.")
    if batch:
        batch.failed.update(opened.errors, (bird for bird, own in opened.sessions.items() if own.problems))
        batch.exit_if_any_failed()
    elif first.problems:
        raise SongboxError(f"{len(first.problems)} file(s) could not be reviewed; see above")


def _birds_to_review(folders: dict[str, Path]) -> dict[str, Path]:
    """A room's review may take several sittings, and a finished bird would otherwise get a new list."""
    from songbox.web.review.excerpts import RECENT_DAYS, was_reviewed_lately

    if done := [bird for bird, folder in folders.items() if was_reviewed_lately(folder)]:
        echo(f"Left out, as they were finished in the last {RECENT_DAYS} days: {', '.join(done)}")
    return {bird: folder for bird, folder in folders.items() if bird not in done}


def _open_browser(url: str, stop: threading.Event) -> None:
    import webbrowser

    from songbox.web.tokens import redirect_file

    with suppress(OSError), redirect_file(url) as file_url:  # A full disk leaves the printed address.
        threading.Thread(target=webbrowser.open, args=(file_url,), daemon=True).start()
        for _ in range(2 * BROWSER_START_S):
            stop.wait(0.5)  # On Windows, a signal does not end a long wait.
