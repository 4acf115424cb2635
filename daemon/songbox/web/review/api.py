"""The requests of the review page. Recordings and syllables have numbers, so no request names a file."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from songbox.errors import SongboxError
from songbox.recordings.formats import FORMATS, format_by_name
from songbox.recordings.segments import read_unlabelled
from songbox.web.media import MAX_CLIP_S, to_png, to_wav
from songbox.web.review.birds import BirdSessions
from songbox.web.review.edits import Edit
from songbox.web.review.session import ReviewSession
from songbox.web.review.syllables import RESERVED_LABELS, ReviewItem, in_time_order, is_class
from songbox.web.routes import HttpError, Response, Route, encodable, static_routes

MAX_DOUBTFUL = 500
_MAX_PROBLEMS = 200
_PARTLY_LABELLED = (FORMATS["koumura"], FORMATS["notmat"])

Order = Literal["doubtful", "odd", "short", "long", "time"]
Seconds = Annotated[float, Meta(ge=-MAX_CLIP_S, le=1e7)]


def routes(birds: BirdSessions) -> dict[str, Route]:
    def locked(handler: Callable[..., object], method: str = "GET") -> Route:
        @wraps(handler)
        def with_lock(birds: BirdSessions, *arguments: object) -> object:
            with (session := birds.current).lock:
                return handler(session, *arguments)

        return Route(partial(with_lock, birds), method)

    return static_routes(Path(__file__).with_name("static")) | {
        "/api/state": locked(_state),
        "/api/recordings": locked(_recordings),
        "/api/class": locked(_class),
        "/api/doubtful": locked(_doubtful),
        "/api/syllables": locked(_syllables),
        "/api/song": locked(_song),
        "/api/edit": locked(_edit, "POST"),
        "/api/refresh": locked(_refresh, "POST"),
        "/api/picture": Route(partial(_picture, birds)),
        "/api/sound": Route(partial(_sound, birds)),
        "/api/birds": Route(partial(_birds, birds)),
        "/api/bird": Route(partial(_show_bird, birds), "POST"),
    }


def _birds(birds: BirdSessions) -> object:
    return [
        {"name": encodable(name), "is_shown": name == birds.shown, "has_failed": name in birds.errors}
        for name in birds.names
    ]


def _show_bird(birds: BirdSessions, place: Annotated[int, Meta(ge=0)], or_later: bool = False) -> object:
    names = birds.names[place : None if or_later else place + 1]
    if not birds.show_first(names):
        raise SongboxError(f"{names[0]}: {birds.errors[names[0]]}" if names else "This is the last bird.")
    return {}


def _state(session: ReviewSession) -> object:
    similar = session.similarity.similar_classes()
    return {
        "name": encodable(session.name),
        "run": session.run,
        "revision": session.revision,
        "measured": session.share_measured,
        "can_undo": bool(session.undo_stack),
        "can_redo": bool(session.redo_stack),
        "problems": list(map(encodable, list(session.problems)[:_MAX_PROBLEMS])),
        "picks": sum(map(len, session.picks.values())),
        "picks_left": len(session.unchecked_picks()) if session.picks else 0,
        "reserved_labels": RESERVED_LABELS,
        "classes": [
            {
                "label": label,
                "count": len(members),
                "examples": [each._asdict() for each in session.similarity.profile(label).examples],
                "similar_to": similar.get(label),
            }
            for label, members in sorted(session.syllables.by_label.items())
        ],
    }


def _recordings(session: ReviewSession) -> object:
    return [{"name": encodable(each.name), "duration_s": each.duration_s} for each in session.recordings]


def _class(session: ReviewSession, label: str, order: Order = "doubtful") -> object:
    members = session.syllables.of_class(label)
    if order == "time":
        return _gallery(in_time_order(members))
    if order in ("short", "long"):
        return _gallery(sorted(members, key=_duration_s, reverse=order == "long"))
    return _gallery(session.similarity.rank([members], by_confidence=order == "doubtful"))


def _doubtful(session: ReviewSession) -> object:
    if session.picks:
        return _gallery(session.unchecked_picks())
    labels = filter(is_class, session.syllables.by_label)
    classes = [[each for each in session.syllables.of_class(label) if not each.confirmed] for label in labels]
    return _gallery(session.similarity.rank(classes, by_confidence=True)[:MAX_DOUBTFUL])


def _gallery(syllables: list[ReviewItem]) -> object:
    long_s = np.percentile(list(map(_duration_s, syllables)) or [0], 90)
    return {"ids": [each.id for each in syllables], "long_s": float(long_s)}


def _duration_s(syllable: ReviewItem) -> float:
    return syllable.offset_s - syllable.onset_s


def _syllables(
    session: ReviewSession, ids: Annotated[str, Meta(pattern=r"^[0-9]{1,12}(,[0-9]{1,12})*$")]
) -> object:
    existing = [each for id in ids.split(",") if (each := session.syllables.by_id.get(int(id)))]
    return [each._asdict() | {"hint": hint} for each, hint in session.similarity.hints(existing).items()]


def _song(session: ReviewSession, recording: int) -> object:
    source, unlabelled = session.recording(recording).source, []
    with suppress(SongboxError):  # Another program has changed the file. The next refresh reports that.
        if format_by_name(source.labels) in _PARTLY_LABELLED:
            unlabelled = read_unlabelled(source)
    syllables = [each._asdict() for each in session.syllables.of_recording(recording)]
    return {"syllables": syllables, "unlabelled": unlabelled}


def _edit(session: ReviewSession, run: str, revision: int, edit: Edit) -> object:
    try:
        if (run, revision) != (session.run, session.revision):
            raise SongboxError("The labels have changed since this tab showed them; look again.")
        summary, changes, is_whole_class = session.edit(edit)
    except SongboxError as error:
        raise SongboxError(f"Not done. {error}") from error
    changed = in_time_order(change.after for change in changes if change.after)
    return {
        "summary": f"{summary}.",
        "saved": bool(changes),
        "first": changed[0]._asdict() if changed else None,
        "ids": [] if is_whole_class else [each.id for each in changed],
        "state": _state(session),
    }


def _refresh(session: ReviewSession) -> object:
    session.refresh()
    return _state(session)


def _picture(
    birds: BirdSessions,
    recording: int,
    start_s: Seconds,
    end_s: Seconds,
    columns: Annotated[int, Meta(ge=1, le=2048)],
    gain_db: Annotated[float, Meta(ge=-100, le=100)] = 0.0,
    run: str = "",
) -> Response:
    _check_interval(start_s, end_s)
    session = birds.of_run(run)
    times_s = start_s + (end_s - start_s) * (np.arange(columns) + 0.5) / columns
    levels = session.recording(recording).spectrogram(times_s) + np.float32(gain_db)
    # The page puts the run into the address, so a browser's cache cannot confuse two folders.
    return to_png(levels, *session.contrast)._replace(is_cacheable=True)


def _sound(birds: BirdSessions, recording: int, start_s: Seconds, end_s: Seconds, run: str = "") -> Response:
    _check_interval(start_s, end_s)
    return to_wav(birds.of_run(run).recording(recording).audio(start_s, end_s))


def _check_interval(start_s: float, end_s: float) -> None:
    if not 0 < end_s - start_s <= MAX_CLIP_S + 1e-6:
        raise HttpError(400, f"bad request: a clip lasts up to {MAX_CLIP_S:g} s")
