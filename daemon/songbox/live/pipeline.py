"""Takes a set of boxes from audio to finished labels.

The daemon runs one pipeline for its plain boxes, and each card with targets has one in a real-time process.
`label`, `evaluate` and `rehearse` run one on files. A pipeline knows samples and no clock.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from songbox.feedback.pending import FinalSyllable, MaskedEarlyLabel, PendingSyllables
from songbox.song import Audio

if TYPE_CHECKING:
    from songbox.events import Outcome
    from songbox.feedback.trials import TargetMatcher, Trial
    from songbox.recogniser import Recogniser
    from songbox.recogniser.batch import StreamState

Result: TypeAlias = "MaskedEarlyLabel | Trial | FinalSyllable"
Results = list[tuple[str, Result]]
"""Each result comes with the name of its box. A trial whose sound is playing comes again when that ends."""
FollowSound: TypeAlias = "Callable[[bool], tuple[Outcome | None, int | None]]"
"""Waits until a sound has started or failed, or if given True until it has ended.

Returns the outcome, which is None while the sound plays, and the sample at which it started.
"""
Play: TypeAlias = "Callable[[str, Trial], FollowSound]"
"""Asks for a trial's sound in a box, and does not wait."""


class BoxState(NamedTuple):
    """Where a box stands in a pipeline. Another pipeline can go on from there, even within a syllable."""

    stream: "StreamState"
    pending: PendingSyllables
    matcher: "TargetMatcher | None"


class Pipeline:
    """`names` has the recogniser's boxes in its order, and `matchers` has those with targets.

    Without `play`, every sound is taken to start at once, as in a rehearsal.
    """

    def __init__(
        self,
        recogniser: "Recogniser",
        names: Sequence[str],
        matchers: "Mapping[str, TargetMatcher] | None" = None,
        play: "Play | None" = None,
    ) -> None:
        self.recogniser, self.names = recogniser, names
        self._numbers = {name: number for number, name in enumerate(names)}
        self._matchers, self._play = matchers or {}, play
        self._pending = {name: PendingSyllables() for name in names}
        self._waiting: set[str] = set()  # the boxes that have pending syllables, or targets and an open bout
        self._new_trials: list[tuple[str, Trial, FollowSound | None]] = []
        self._sounding: list[tuple[str, Trial, FollowSound]] = []

    def process(self, audio: Mapping[str, Audio]) -> Results:
        """Take new audio of any length, and return all that it decides. Other boxes' audio is ignored."""
        by_number = {number: audio[name] for name, number in self._numbers.items() if name in audio}
        syllables = self.recogniser.hear(by_number)
        early_labels = [(self.names[number], early) for number, early in self.recogniser.early]

        # Targets come first, since their sounds must start within milliseconds.
        for name, matcher in self._matchers.items():
            if name in audio:
                own = [early for box, early in early_labels if box == name]
                matcher.process(audio[name], own, partial(self._on_trial, name))
        trials = self.follow_sounds() + self._start_trials()

        results: Results = [(name, self._pending[name].add_early(early)) for name, early in early_labels]
        for number, syllable in syllables:
            self._pending[self.names[number]].add_syllable(syllable)
        self._waiting.update(self.names[number] for number, _ in syllables)
        return results + trials + self._release()

    def restart(self, next_samples: Mapping[str, int]) -> Results:
        """The audio of these boxes breaks off, and goes on at these samples. Returns their last syllables."""
        own = {name: sample for name, sample in next_samples.items() if name in self._numbers}
        for number, syllable in self.recogniser.finish_together(
            {self._numbers[name]: own[name] for name in own}
        ):
            self._pending[self.names[number]].add_syllable(syllable)
        trials = self.follow_sounds(own)
        last = [result for name in own for result in self._in_bout(name, self._pending[name].flush())]
        for name in own.keys() & self._matchers.keys():
            self._matchers[name].restart(own[name])
        return trials + last

    def follow_sounds(self, ending: Collection[str] = ()) -> Results:
        """The trials whose sounds have ended, as only then is it known whether they played whole.

        It waits for the sounds of the `ending` boxes, which must be over before `get_states`.
        """
        results: Results = []
        for name, trial, follow in self._sounding:
            trial.outcome, _ = follow(name in ending)
            if trial.outcome:
                self._pending[name].add_trial(trial)
                results.append((name, trial))
        self._sounding = [sound for sound in self._sounding if sound[1].is_due]
        return results

    def is_sounding(self, names: Collection[str]) -> bool:
        return any(name in names for name, _, _ in self._sounding)

    def settled_samples(self) -> dict[str, int]:
        """For each box, the sample before which no syllable is still to come."""
        settled = dict(zip(self.names, self.recogniser.settled_samples().tolist(), strict=True))
        for name in self._waiting:
            settled[name] = self._pending[name].first_sample(settled[name])
        return settled

    def get_states(self) -> dict[str, BoxState]:
        streams = self.recogniser.get_states()
        return {
            name: BoxState(streams[number], self._pending[name], self._matchers.get(name))
            for name, number in self._numbers.items()
        }

    def give_up(self, names: Collection[str]) -> dict[str, BoxState]:
        """The states of these boxes, which this pipeline leaves alone from now on."""
        states = {name: state for name, state in self.get_states().items() if name in names}
        self._pending |= {name: PendingSyllables() for name in states}
        self._waiting -= states.keys()
        return states

    def set_states(self, states: Mapping[str, BoxState]) -> None:
        own = {name: state for name, state in states.items() if name in self._numbers}
        self.recogniser.set_states({self._numbers[name]: state.stream for name, state in own.items()})
        for name, (stream, self._pending[name], old_matcher) in own.items():
            if matcher := self._matchers.get(name):
                matcher.continue_from(old_matcher, stream.next_sample)
        self._waiting.update(own)

    def _on_trial(self, name: str, trial: "Trial") -> None:
        if trial.is_due and not self._play:
            self._matchers[name].set_outcome(trial, "played", trial.decided_sample)
        self._new_trials.append(
            (name, trial, self._play(name, trial) if self._play and trial.is_due else None)
        )

    def _start_trials(self) -> Results:
        """All of a step's sounds have been asked for by now, so that none waits for another."""
        results: Results = []
        trials, self._new_trials = self._new_trials, []
        for name, trial, follow in trials:
            if follow:
                self._matchers[name].set_outcome(trial, *follow(False))
            if trial.mask:
                self._pending[name].add_mask(trial.mask)
            self._waiting.add(name)
            if follow and trial.is_due:
                self._sounding.append((name, trial, follow))
            else:
                self._pending[name].add_trial(trial)
            results.append((name, copy(trial)))  # as the original may get its outcome before this is sent
        return results

    def _release(self) -> Results:
        results: Results = []
        settled = self.recogniser.settled_samples().tolist() if self._waiting else []
        for name in sorted(self._waiting, key=self._numbers.__getitem__):
            pending, matcher = self._pending[name], self._matchers.get(name)
            onsets = [trial.early.onset_sample for box, trial, _ in self._sounding if box == name]
            undecided_from = min([matcher.undecided_from, *onsets]) if matcher else None
            ready = pending.release(settled[self._numbers[name]], undecided_from)
            results += self._in_bout(name, ready)
            if matcher and pending.is_empty:
                matcher.bout.on_silence(settled[self._numbers[name]], matcher.draw)
            if pending.is_empty and not (matcher and matcher.bout.is_used):
                self._waiting.remove(name)
        return results

    def _in_bout(self, name: str, syllables: list[FinalSyllable]) -> Results:
        """In a box with targets, each syllable says which kind of bout it is in."""
        if not (syllables and (matcher := self._matchers.get(name))):
            return [(name, each) for each in syllables]
        matcher.bout.on_sound(syllables[-1].syllable.offset_sample)
        return [(name, each._replace(bout_trial=matcher.bout_trial)) for each in syllables]
