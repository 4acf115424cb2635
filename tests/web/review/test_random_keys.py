"""Seeded random key sequences in Chromium, against a simple model of what each key should do."""

import random

import pytest
from review_page import labels, press, selected_ids, wait_until_idle, write_song
from reviewing import on_disk, reviewing, write_bird

pytestmark = pytest.mark.slow

NOISE = ""
SONG = ["a", "b", "a", "i", "a", "intro", "b", "a", "=", "b", "a"]  # few enough to be all in sight
WORDS = ["intro", "i", "ab", "Noise"]
STEPS = {"ArrowLeft": -1, "ArrowRight": 1, "Home": -99, "End": 99}
MOVES = [*STEPS, "ArrowRight", "Shift+ArrowLeft", "Shift+ArrowRight", "Control+a", "Tab", "PageDown"]
KEYS = [*"abi=r.?", "Delete", "Backspace", "Backspace", "Escape", "Control+z", "Control+y", *MOVES]


class Model:
    """The page, for one recording whose gallery is in time order. A syllable is its place in SONG."""

    def __init__(self):
        self.song = [(label, False) for label in SONG]  # and whether it is confirmed
        self.done, self.undone = [], []
        self.pane, self.open, self.recalled = "gallery", "=", set()
        self.typed = None  # in the dialog
        self.select(self.shown()[:1])

    def shown(self):
        if self.pane == "song":
            return [n for n, (label, _) in enumerate(self.song) if label != NOISE]
        return [n for n, (label, _) in enumerate(self.song) if label == self.open or n in self.recalled]

    def select(self, chosen):
        self.selection = list(chosen)
        self.current = self.anchor = chosen[0] if chosen else None
        self.labelled, self.paused = [], False

    def press(self, key):
        if self.typed is not None:
            self.spell(key)
        elif key == "Enter":
            self.typed = ""
        elif len(key) == 1 or key == "Delete":
            if not self.paused:
                self.edit(key)
        elif key in ("Escape", "Backspace") and self.paused:
            self.paused = False
        elif key == "Escape":
            self.select([])
        elif key == "Backspace":
            self.go_back()
        elif key == "Control+z":
            self.undo_or_redo(self.done, self.undone)
        elif key == "Control+y":
            self.undo_or_redo(self.undone, self.done)
        else:
            self.move(key)

    def spell(self, key):
        if key == "Enter":
            self.label(NOISE if self.typed == "Noise" else self.typed)
        self.typed = None if key in ("Enter", "Escape") else self.typed + key

    def edit(self, key):
        if key in (".", "?", "Delete"):
            self.label({".": None, "?": "?", "Delete": NOISE}[key])
        elif key in (label for label, _ in self.song):
            self.label(key)
        else:
            self.paused = True

    def label(self, new):
        """None confirms."""
        if not (chosen := self.selection):
            self.paused = True
            return
        later = [n for n in self.shown() if n > chosen[-1]]
        before = list(self.song)
        differing = [n for n in chosen if new is not None and before[n][0] != new]
        for n in differing or chosen:
            self.song[n] = (new, False) if differing else (before[n][0], before[n][0] not in (NOISE, "?"))
        if self.song != before:
            self.done.append(before)
            self.undone.clear()
        self.recalled -= set(chosen)
        labelled = [*self.labelled, chosen]
        self.select(later[:1])
        self.labelled = labelled

    def go_back(self):
        if self.labelled:
            *earlier, last = self.labelled
            self.recalled |= set(last if self.pane == "gallery" else [])
            self.select(last)
            self.labelled = earlier

    def undo_or_redo(self, source, target):
        if not source:
            return
        target.append(self.song)
        self.song, self.recalled = source.pop(), set()
        changed = [n for n, own in enumerate(self.song) if own != target[-1][n]]
        if self.pane == "gallery":
            self.open = self.song[changed[0]][0] or self.open
            changed = [n for n in changed if n in self.shown()]
        self.select(changed)

    def move(self, key):
        if key == "Control+a":
            self.recalled = set()
            self.select([] if self.current is None else [self.current])
            self.selection = self.shown()
        elif key == "Tab":
            kept = [self.current] if self.current in self.selection else []
            self.pane, self.recalled = "song" if self.pane == "gallery" else "gallery", set()
            self.select([n for n in kept if self.pane == "song" or n in self.shown()])
        elif key == "PageDown":
            if self.pane == "gallery":
                order = ["=", "a", "ab", "b", "i", "intro", "?", NOISE] * 2
                present = {label for label, _ in self.song}
                self.open = next(own for own in order[order.index(self.open) + 1 :] if own in present)
                self.recalled = set()
            self.select(self.shown()[:1])
        else:
            self.step(STEPS[key.removeprefix("Shift+")], key.startswith("Shift+"))

    def step(self, by, extend):
        shown, anchor = self.shown(), self.anchor
        ahead = shown if by > 0 else shown[::-1]
        if abs(by) > 1:
            reached = ahead[-1:]
        elif self.current is None or (self.pane == "gallery" and self.current not in shown):
            reached = ahead[:1]
        else:
            reached = [n for n in ahead if (n - self.current) * by > 0][:1] or ahead[-1:]
        self.select(reached)
        if extend and anchor in shown:
            low, high = sorted([anchor, self.current])
            self.selection, self.anchor = [n for n in shown if low <= n <= high], anchor


def burst(rng):
    keys = []
    for _ in range(rng.randint(1, 4)):
        word = ["Enter", *rng.choice(WORDS), rng.choice(["Enter", "Enter", "Escape"])]
        keys += word if rng.random() < 0.08 else [rng.choice(KEYS)]
    return keys


@pytest.mark.parametrize("seed", range(3))
def test_random_keys_do_what_the_model_does(page, tmp_path, review, seed):
    rng, model, pressed = random.Random(seed), Model(), []
    write_song(tmp_path, SONG)
    page.set_viewport_size({"width": 1500, "height": 800})
    client = review()
    page.select_option("#order", "time")
    wait_until_idle(page)
    press(page, "Home")
    for _ in range(50):
        keys = burst(rng)
        pressed += keys
        press(page, *keys)
        for key in keys:
            model.press(key)
        story = " ".join(pressed)
        assert labels(tmp_path) == [label for label, _ in model.song if label != NOISE], story
        assert [(own["label"], own["confirmed"]) for own in client.song(0)] == model.song, story
        assert selected_ids(page) == model.selection, story
    assert len(model.done) > 3
    with reviewing(tmp_path) as client:
        kept = [own for own in model.song if own[0] != NOISE]
        assert [(own["label"], own["confirmed"]) for own in client.song(0)] == kept


@pytest.mark.parametrize("seed", range(2))
def test_random_keys_and_clicks_reshape_only_the_selection(page, tmp_path, review, seed):
    rng, pressed, edits = random.Random(seed), [], 0
    write_bird(tmp_path, 2, seconds=3)
    keys = [*"ab/&[}+*//&&", "Delete", "Backspace", "Escape", "F4", "ArrowDown", "click", "click", *MOVES]
    client = review()
    after = [*client.song(0), *client.song(1)]
    for _ in range(60):
        before, allowed = after, set(selected_ids(page))
        pressed.append(key := rng.choice(keys))
        if key != "click":
            press(page, key)
        elif tiles := page.locator(".tile").count():
            page.locator(".tile").nth(rng.randrange(tiles)).click(modifiers=["Control"])
            wait_until_idle(page)
        if key == "&" and len(allowed) == 1:
            in_order = [own["id"] for own in before if own["label"] or own["id"] in allowed]
            allowed.update(in_order[in_order.index(*allowed) + 1 :][:1])
        after, story = [*client.song(0), *client.song(1)], " ".join(pressed)
        changed = {own["id"] for own in before if own not in after}
        assert changed <= (allowed if len(key) == 1 or key == "Delete" else set()), story
        assert len(after) - len(before) <= (key in "/+"), story
        saved = [time for song in on_disk(tmp_path) for segment in song for time in segment[:2]]
        times = [own[edge] for own in after if own["label"] for edge in ("onset_s", "offset_s")]
        assert saved == pytest.approx(times, abs=1e-5), story
        assert "Cannot read" not in page.inner_text("#message"), story
        edits += after != before
    assert edits > 3
