"""What the page may ask. Recordings and syllables go by number, so no request names a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from songbox.errors import SongboxError
from songbox.recordings.formats import FORMATS, format_by_name
from songbox.recordings.segments import read_unlabelled
from songbox.web import sound
from songbox.web.review import ordering
from songbox.web.review.edits import Edit
from songbox.web.review.marks import NO_CLASS, Mark, as_sung
from songbox.web.review.session import Session
from songbox.web.review.sound import MAX_STRETCH_S, recording_at
from songbox.web.routes import Request, Response, Route, json_response, page_routes
from songbox.web.server import readable

_SHOWN_PROBLEMS = 200
_PARTLY_LABELLED = (FORMATS["koumura"], FORMATS["notmat"])

Seconds = Annotated[float, Meta(ge=-MAX_STRETCH_S, le=1e7)]


class _Class(Struct):
    label: str
    order: ordering.Order = "doubtful"


class _Ids(Struct):
    ids: Annotated[str, Meta(pattern=r"^[0-9]{1,12}(,[0-9]{1,12})*$")]


class _Song(Struct):
    recording: int


class _Stretch(_Song):
    start_s: Seconds
    end_s: Seconds

    def __post_init__(self) -> None:
        if not 0 < self.end_s - self.start_s <= MAX_STRETCH_S + 1e-6:
            raise ValueError(f"a stretch lasts up to {MAX_STRETCH_S:g} s")


class _Picture(_Stretch):
    columns: Annotated[int, Meta(ge=1, le=2048)]
    gain_db: Annotated[float, Meta(ge=-100, le=100)] = 0.0


class _Proposal(Struct):
    """An edit, and the state of affairs that its author saw."""

    run: str
    revision: int
    edit: Edit


def routes(session: Session) -> dict[str, Route]:
    def data(answer: Callable[[Session, Request], object], method: str = "GET") -> Route:
        def handle(request: Request) -> Response:
            with session.lock:
                return json_response(answer(session, request))

        return Route(handle, method)

    return page_routes(Path(__file__).with_name("static")) | {
        "/api/state": data(_state),
        "/api/recordings": data(_recordings),
        "/api/class": data(_class),
        "/api/doubtful": data(_doubtful),
        "/api/syllables": data(_syllables),
        "/api/song": data(_song),
        "/api/edit": data(_edit, "POST"),
        "/api/refresh": data(_refresh, "POST"),
        # The page puts the run into these addresses, so a browser cannot mistake one folder for another.
        "/api/picture": Route(lambda request: _picture(session, request)._replace(lasting=True)),
        "/api/sound": Route(lambda request: _sound(session, request)),
    }


def _state(session: Session, _: Request) -> object:
    twins = session.likeness.twins()
    return {
        "name": readable(session.name),
        "run": session.run,
        "revision": session.revision,
        "measured": session.hearing.share_done,
        "can_undo": bool(session.done),
        "can_redo": bool(session.undone),
        "problems": list(map(readable, list(session.problems)[:_SHOWN_PROBLEMS])),
        "no_class": NO_CLASS,
        "classes": [
            {
                "label": label,
                "count": len(members),
                "examples": [mark._asdict() for mark in session.likeness.profile(label).examples],
                "twin": twins.get(label),
            }
            for label, members in sorted(session.marks.by_label.items())
        ],
    }


def _recordings(session: Session, _: Request) -> object:
    return [{"name": readable(own.name), "duration_s": own.duration_s} for own in session.recordings]


def _class(session: Session, request: Request) -> object:
    label, order = msgspec.structs.astuple(request.query(_Class))
    return _gallery(ordering.of_class(session.marks, session.likeness, label, order))


def _doubtful(session: Session, _: Request) -> object:
    return _gallery(ordering.most_doubtful(session.marks, session.likeness))


def _gallery(members: list[Mark]) -> object:
    durations_s = [mark.offset_s - mark.onset_s for mark in members]
    return {
        "ids": [mark.id for mark in members],
        "long_s": float(np.percentile(durations_s, 90)) if members else 0.0,
    }


def _syllables(session: Session, request: Request) -> object:
    """Those that still exist."""
    ids = map(int, request.query(_Ids).ids.split(","))
    marks = [mark for id in ids if (mark := session.marks.by_id.get(id))]
    return [mark._asdict() | {"like": like} for mark, like in session.likeness.hints(marks).items()]


def _song(session: Session, request: Request) -> object:
    index = request.query(_Song).recording
    source = recording_at(session.recordings, index).source
    try:
        unlabelled = read_unlabelled(source) if format_by_name(source.labels) in _PARTLY_LABELLED else []
    except SongboxError:  # changed by another program; the next refresh reports it
        unlabelled = []
    return {"syllables": list(map(Mark._asdict, session.marks.of_recording(index))), "unlabelled": unlabelled}


def _edit(session: Session, request: Request) -> object:
    proposal = request.json(_Proposal)
    try:
        if (proposal.run, proposal.revision) != (session.run, session.revision):
            raise SongboxError("The labels have changed since this tab showed them; look again.")
        summary, changes, whole_class = session.edit(proposal.edit)
    except SongboxError as error:
        raise SongboxError(f"Not done. {error}") from error
    left = as_sung(change.after for change in changes if change.after)
    return {
        "summary": f"{summary}.",
        "saved": bool(changes),
        "first": left[0]._asdict() if left else None,
        "ids": [] if whole_class else [mark.id for mark in left],
        "state": _state(session, request),
    }


def _refresh(session: Session, request: Request) -> object:
    session.refresh()
    return _state(session, request)


def _picture(session: Session, request: Request) -> Response:
    asked = request.query(_Picture)
    times_s = asked.start_s + (asked.end_s - asked.start_s) * (np.arange(asked.columns) + 0.5) / asked.columns
    levels = recording_at(session.recordings, asked.recording).spectrogram(times_s)
    return sound.picture(levels + np.float32(asked.gain_db), session.contrast)


def _sound(session: Session, request: Request) -> Response:
    asked = request.query(_Stretch)
    return sound.snippet(recording_at(session.recordings, asked.recording).audio(asked.start_s, asked.end_s))
