"""Operates the review page in Chromium."""

from reviewing import on_disk, write_bird

ONSET_S, STEP_S, LENGTH_S = 0.1, 0.12, 0.08

# Playwright's own waits poll, with pauses of up to half a second.
_UNTIL_IDLE = """() => new Promise((resolve, reject) => {
  const check = () => document.body.ariaBusy === "false" && resolve();
  new MutationObserver(check).observe(document.body, { attributeFilter: ["aria-busy"] });
  setTimeout(() => reject(new Error("the page is still busy")), 30_000);
  check();
})"""


def write_song(folder, labels, confidences=None):
    """One recording with these labels, evenly spaced. A dozen are in sight at once."""
    write_bird(folder, 1, seconds=max(4, round(len(labels) * STEP_S) + 1))
    rows = ["onset_s,offset_s,label,confidence"]
    for place, label in enumerate(labels):
        onset_s = ONSET_S + place * STEP_S
        confidence = confidences[place] if confidences else 0.5 + place / 1000  # The first then comes first.
        rows.append(f"{onset_s:.3f},{onset_s + LENGTH_S:.3f},{label},{confidence:.3f}")
    (folder / "0.csv").write_text("\n".join(rows) + "\n")


def wait_until_idle(page):
    page.evaluate(_UNTIL_IDLE)


def visit(page, client):
    page.goto(client.url)
    wait_until_idle(page)


def press(page, *keys):
    """Presses without waiting between keys, as a quick typist would."""
    for key in keys:
        page.keyboard.press(key)
    wait_until_idle(page)


def open_class(page, label):
    page.locator(".class", has=page.get_by_title(label, exact=True)).click()
    wait_until_idle(page)


def labels(folder):
    return [segment.label for song in on_disk(folder) for segment in song]


def selected_ids(page):
    """When a folder is opened, its syllables are numbered from 0 in time order."""
    return page.evaluate("async () => [...(await import('/store.js')).store.selection].sort((a, b) => a - b)")
