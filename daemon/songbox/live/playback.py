"""Plays one box's playlists, a step in each tick."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from songbox.capture.card_source import CardSource
from songbox.capture.inputs import BoxInput
from songbox.capture.output import OutputBuffer, Playback
from songbox.capture.ring import NO_END
from songbox.config import Box
from songbox.events import VERSION, PresentationEvent
from songbox.feedback.playlist_masks import PresentationMasks
from songbox.feedback.playlist_order import MAX_ATTEMPTS, PlaylistHistory, Presentation
from songbox.feedback.playlists import LoadedPlaylist, read_stimulus
from songbox.feedback.targets import to_samples
from songbox.grammar.bouts import SILENCE_SAMPLES
from songbox.live.outputs import Outputs
from songbox.song import SAMPLE_RATE, Audio
from songbox.store.database.presentations import OpenPresentation

CHOOSING_INTERVAL_S = 1.0
LONGEST_FIRST_GAP_S = 3.0  # after the box begins to be heard
LEAD_S = 0.05
"""From the start of a mask to asking for its sound. By then the box's targets have stopped triggering."""
START_WITHIN_S = 0.5
RETRY_S = 2.0

_OPEN_SERIALS = count(-1, -1)

log = logging.getLogger(__name__)


class PlaylistStatus(NamedTuple):
    """`done` of its `total` presentations are behind it. A daily playlist counts today's."""

    name: str
    state: str
    done: int
    total: int
    seconds_today: float


class _Loading(NamedTuple):
    key: object
    sound: Future[Audio]


@dataclass
class _Current:
    """The presentation that has the box's mask. `event` is its row as it was last stored."""

    presentation: Presentation
    card: CardSource
    output: OutputBuffer
    sound: Audio
    rate: int
    mask_start: int
    event: PresentationEvent
    ask_after: float
    is_stored: Callable[[], bool]
    playback: Playback | None = None
    has_begun: bool = False


class PlaylistPlayer:
    """A presentation is masked first, then stored, then played, and is published when it has ended.

    `on_mask` is told each mask's samples, and again when its end is known. `is_quiet` says whether the bird
    has not sung for so many seconds. The public attributes are what the status and the metrics show.
    """

    def __init__(
        self,
        box: Box,
        box_input: BoxInput,
        outputs: Outputs,
        on_mask: Callable[[int, int], None],
        is_quiet: Callable[[float], bool],
    ) -> None:
        self.masks, self.playlists = PresentationMasks(), list[LoadedPlaylist]()
        self.statuses: list[PlaylistStatus] = []
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self._box, self._outputs, self._on_mask, self._is_quiet = box, outputs, on_mask, is_quiet
        self._source, self._row = box_input
        self._cards: Mapping[str, CardSource] = {}
        self._history = PlaylistHistory()
        self._next: Presentation | None = None
        self._current: _Current | None = None
        self._loading: _Loading | None = None
        self.config_fault = self._output_fault = self._start_fault = ""
        self._choosing_due = self._retry_after = 0.0
        self._deaf_until, self._last_offset = time.perf_counter(), -math.inf
        self._is_held_by_song = False
        self._passed_over = Counter[str]()  # by playlist
        # A reload may have replaced the box while the echo of a presentation was still to come.
        if (mask := self._source.ring.mask(self._row))[1] > self._source.position:
            self._set_mask(*mask)

    @property
    def fault(self) -> str:
        """Why the playlists cannot play, or have not played all that they should."""
        losses = (
            f"{name} is {count} short of its presentations, as the output keeps breaking off; "
            "give the computer less to do, or use another card, and reload"
            for name, count in self._passed_over.items()
        )
        return self.config_fault or self._output_fault or self._start_fault or "; ".join(losses)

    def configure(
        self,
        playlists: Sequence[LoadedPlaylist],
        cards: Mapping[str, CardSource],
        history: PlaylistHistory,
        fault: str,
    ) -> None:
        """A presentation plays on, unless its playlist has gone, or its sound or its output has changed."""
        if (current := self._current) and not any(_still_has(each, current) for each in playlists):
            self.stop()
        self.playlists, self._cards, self._history = list(playlists), cards, history
        self.config_fault, self._output_fault, self._start_fault = fault, "", ""
        self._passed_over.clear()  # whoever reloads has seen the alert
        if history.last_offset_time:
            self._last_offset = time.perf_counter() - max(0, time.time() - history.last_offset_time)
        self._choose()

    def step(self, is_listening: bool) -> None:
        """Call this when the box has taken all of the audio that has been read."""
        now = time.perf_counter()
        if self._current:
            self._follow(self._current, now)
            return
        if not is_listening:
            self._deaf_until = now
        if now > self._choosing_due:
            self._choose()
        if is_listening and self._next and now > self._retry_after:
            self._begin_if_due(self._next, now)

    def stop(self) -> None:
        """Cut off the presentation, if there is one."""
        if current := self._current:
            if current.playback:
                current.playback.poll()
            self._end(current, current.playback.stop() if current.playback else "failed")

    def _choose(self) -> None:
        now, self._choosing_due = time.time(), time.perf_counter() + CHOOSING_INTERVAL_S
        standings = [self._history.standing(each, now) for each in self.playlists]
        self._next = next((standing.next for standing in standings if standing.next), None)
        if not self._next:
            self._loading, self._start_fault = None, ""
        cards = dict.fromkeys(map(self._card_of, self.playlists))
        faults = (f"{card.name}: {fault}" for card in cards if (fault := card.output_fault(math.inf)))
        self._output_fault = next(faults, "")
        seconds, statuses = self._history.seconds_on(now), []
        for loaded, (state, done, upcoming) in zip(self.playlists, standings, strict=True):
            name, total = loaded.playlist.name, loaded.playlist.repeats * len(loaded.stimuli)
            shown = self._describe(upcoming) if upcoming else state
            statuses.append(PlaylistStatus(name, shown, done, total, seconds.get(name, 0)))
        self.statuses = statuses

    def _describe(self, upcoming: Presentation) -> str:
        if upcoming is not self._next:
            return "queued"
        if self._output_fault or self._start_fault:
            return "failing"
        return "waiting for the bird" if self._is_held_by_song else "playing"

    def _card_of(self, loaded: LoadedPlaylist) -> CardSource:
        return self._cards[loaded.playlist.output_device or ""]

    def _begin_if_due(self, presentation: Presentation, now: float) -> None:
        card, playlist = self._card_of(presentation.playlist), presentation.playlist.playlist
        if not ((output := card.settings.output) and card.is_playing):
            return
        sound = self._load(presentation, rate := output.header.rate)
        gap_s = presentation.gap_s
        due = max(self._last_offset + gap_s, self._deaf_until + min(gap_s, LONGEST_FIRST_GAP_S))
        if sound is None or now < due - LEAD_S - card.output_delay_s:
            return
        if fault := self._outputs.database.fault:
            self._fail(f"the database cannot be written: {fault}")
            return
        if wait_s := playlist.wait_after_song_s:
            # The bird may have begun to sing under the last mask.
            if self.masks.covers(self._source.position - SILENCE_SAMPLES, NO_END):
                return
            self._is_held_by_song = not self._is_quiet(wait_s)
            if self._is_held_by_song:
                return
        self._is_held_by_song = False
        self._set_mask(start := self._source.position, NO_END)
        expected = self._source.ring.present_sample() + round((LEAD_S + card.output_delay_s) * SAMPLE_RATE)
        own = VERSION, self._box.name, self._box.bird, self._outputs.database.run, 0, next(_OPEN_SERIALS)
        event = PresentationEvent(*own, **self._fields(presentation, expected, False))
        is_stored = self._outputs.database.save_at_once(OpenPresentation(event))
        self._current = _Current(
            presentation, card, output, sound, rate, start, event, now + LEAD_S, is_stored
        )

    def _load(self, presentation: Presentation, rate: int) -> Audio | None:
        """The sound, once another thread has read it."""
        key = presentation.stimulus, presentation.playlist.gain_db, rate
        if not self._loading or self._loading.key != key:
            self._loading = _Loading(key, self._outputs.stimulus_reader.submit(read_stimulus, *key))
        if not (sound := self._loading.sound).done():
            return None
        if error := sound.exception():
            self._loading = None
            self._fail(str(error))
            return None
        return sound.result()

    def _follow(self, current: _Current, now: float) -> None:
        card, output = current.card, current.output
        if not (card.is_playing and card.settings.output is output and output.header.rate == current.rate):
            self.stop()
        elif current.playback:
            if (state := current.playback.poll()) == "playing":
                self._note_onset(current)
            elif state != "waiting":
                self._end(current, state)
        elif self._outputs.database.fault:
            self.stop()
        elif now >= current.ask_after and current.is_stored():
            channel = current.presentation.playlist.playlist.output_channel
            if not output.is_busy(channel):  # with a target's sound
                deadline = now + card.output_delay_s + START_WITHIN_S
                current.playback = output.play(channel, current.sound, deadline)

    def _note_onset(self, current: _Current) -> None:
        """At once, as the card's clock drifts from the computer's during a long sound."""
        ring, playback = self._source.ring, current.playback
        if not current.has_begun and playback and (onset := playback.first_sample(ring)) is not None:
            fields = self._fields(current.presentation, onset, playback.is_on_clock_of(ring))
            current.event, current.has_begun = replace(current.event, **fields), True
            self._outputs.database.save_at_once(OpenPresentation(current.event))

    def _end(self, current: _Current, state: str) -> None:
        self._note_onset(current)
        self._current, presentation, database = None, current.presentation, self._outputs.database
        over = OpenPresentation(current.event, is_over=True)
        silent_from = current.event.offset_sample
        if state != "played":  # what the card has taken is still to sound
            silent_from = self._source.ring.present_sample() + to_samples(1000 * current.card.output_delay_s)
        echo = to_samples(presentation.playlist.playlist.echo_ms)
        self._set_mask(current.mask_start, max(silent_from + echo, self._source.position))
        if current.playback and current.has_begun:
            event = self._publish(current, state == "played", current.playback.played_s)
            database.save_at_once(event, over)
            self._count(event)
        else:
            database.save(over)
            if current.playback:
                self._fail(f"{current.card.name} did not begin a sound")
        self._choose()

    def _publish(self, current: _Current, is_whole: bool, played_s: float) -> PresentationEvent:
        begun, length = current.event, current.presentation.stimulus.samples
        samples = length if is_whole else min(round(played_s * SAMPLE_RATE), length)
        fields = self._fields(current.presentation, begun.onset_sample, begun.exact) | {
            "offset_sample": begun.onset_sample + samples,
            "onset_time": begun.onset_time,
            "offset_time": begun.onset_time + samples / SAMPLE_RATE,
            "outcome": "played" if is_whole else "interrupted",
        }
        return self._outputs.publisher.publish(PresentationEvent, self._box, **fields)

    def _count(self, event: PresentationEvent) -> None:
        self._start_fault, self._last_offset = "", self._source.ring.monotonic_time(event.offset_sample)
        self.outcomes[event.playlist, event.outcome] += 1
        is_done = self._history.add(event)
        if event.outcome != "played":
            if is_done:
                self._passed_over[event.playlist] += 1
            sequel = f"after {MAX_ATTEMPTS} attempts, it is passed over" if is_done else "it is still to play"
            log.warning("box %s: the stimulus %s was interrupted; %s", event.box, event.stimulus, sequel)

    def _fields(self, presentation: Presentation, onset: int, is_exact: bool) -> dict[str, Any]:
        """An event's fields, as a crash would leave them."""
        loaded, stimulus, day, number, repeat, _ = presentation
        onset_time = self._source.time_of(onset)
        return {
            "playlist": loaded.playlist.name,
            "stimulus": stimulus.name,
            "onset_sample": onset,
            "offset_sample": onset + stimulus.samples,
            "onset_time": onset_time,
            "offset_time": onset_time + stimulus.duration_s,
            "outcome": "interrupted",
            "exact": is_exact,
            "day": day,
            "number": number,
            "repeat": repeat,
            "seed": loaded.seed,
            "gain_db": loaded.gain_db,
        }

    def _set_mask(self, start: int, end: int) -> None:
        self.masks.set(start, end)
        self._source.ring.set_mask(self._row, *self.masks.spans[-1])
        self._on_mask(*self.masks.spans[-1])

    def _fail(self, fault: str) -> None:
        self._start_fault, self._retry_after = fault, time.perf_counter() + RETRY_S


def _still_has(loaded: LoadedPlaylist, current: _Current) -> bool:
    def sound_of(each: LoadedPlaylist) -> object:
        return each.playlist.name, each.playlist.output_device, each.playlist.output_channel, each.gain_db

    presentation = current.presentation
    return sound_of(loaded) == sound_of(presentation.playlist) and presentation.stimulus in loaded.stimuli
