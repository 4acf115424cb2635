"""Groups a box's syllables into bouts."""

from songbox.events import SyllableEvent
from songbox.song import SAMPLE_RATE, UNKNOWN

MIN_SYLLABLES = 8
SILENCE_SAMPLES = 300 * SAMPLE_RATE // 1000
MAX_SYLLABLES = 5000  # bounds memory when a noise never stops

Bout = list[SyllableEvent]


class BoutFinder:
    """A bout is at least 8 recognised syllables, ended by 300 ms of silence. Shorter runs are not song."""

    def __init__(self) -> None:
        self.run: Bout = []

    def add(self, syllable: SyllableEvent) -> Bout | None:
        """Returns the bout that ended before this syllable, if there is one."""
        bout = self.end() if len(self.run) >= MAX_SYLLABLES else self.silent_until(syllable.onset_sample)
        self.run.append(syllable)
        return bout

    def silent_until(self, sample: int) -> Bout | None:
        return self.end() if self.run and sample - self.run[-1].offset_sample >= SILENCE_SAMPLES else None

    def end(self) -> Bout | None:
        run, self.run = self.run, []
        return run if sum(syllable.label != UNKNOWN for syllable in run) >= MIN_SYLLABLES else None
