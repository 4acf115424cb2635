"""Finds the stored events that a subscriber missed."""

import heapq
import math
from itertools import chain, islice
from operator import attrgetter

from songbox.events import Event, ReplayRequest
from songbox.store.database.records import TABLES, read_events, reading
from songbox.store.database.schema import REPLACED_TABLES, TIME_COLUMNS
from songbox.store.database.writer import DatabaseWriter

PAGE = 1000


def missed_events(store: DatabaseWriter, request: ReplayRequest) -> list[Event]:
    """Returns the first of the events asked for, in the order of publication. An empty list ends a replay.

    They are as they were published, even if their song has been relabelled since.
    """
    # In this order, as an event moves from the first to the second, and then to the database.
    held, waiting = store.held.copy(), list(store.backlog)
    with reading(store.path) as database:
        runs = dict(database.execute("SELECT run, latest_time FROM runs ORDER BY number"))
        runs.setdefault(store.run, 0.0)  # A full disk may have kept this run out.
        (after_run, after), (before_run, before) = request.after or ("", 0), request.before
        names = list(runs)
        first = names.index(after_run) if after_run in runs else 0
        last = names.index(before_run) if before_run in runs else -1
        for run in names[first : last + 1]:
            low, high = after if run == after_run else 0, before if run == before_run else math.inf
            found: dict[int, Event] = {}
            if runs[run] >= request.since:
                where = "run = ? AND serial > ? AND serial < ? AND {} >= ? ORDER BY serial"
                values = (run, low, high, request.since)
                streams = [
                    read_events(database, event_type, where.format(TIME_COLUMNS[table]), values, each)
                    for event_type, table in TABLES.items()
                    for each in filter(None, (table, REPLACED_TABLES.get(table)))
                ]
                in_order = heapq.merge(*streams, key=attrgetter("serial"))
                found = {event.serial: event for event in islice(in_order, PAGE)}
            if run == store.run:
                events = (each for each in chain(held.values(), *waiting) if isinstance(each, Event))
                in_range = (event for event in events if low < event.serial < high)
                found |= {event.serial: event for event in in_range if _time(event) >= request.since}
            if found:
                return [found[serial] for serial in sorted(found)[:PAGE]]
    return []


def _time(event: Event) -> float:
    return float(getattr(event, TIME_COLUMNS[TABLES[type(event)]]))
