"""Working the review page in Chromium."""

from reviewing import on_disk, write_bird

ONSET_S, STEP_S, LENGTH_S = 0.1, 0.12, 0.08


def write_song(folder, labels, confidences=None):
    """One recording with these labels, evenly spaced. A dozen are in sight at once."""
    write_bird(folder, 1, seconds=max(4, round(len(labels) * STEP_S) + 1))
    rows = ["onset_s,offset_s,label,confidence"]
    for place, label in enumerate(labels):
        onset_s = ONSET_S + place * STEP_S
        confidence = confidences[place] if confidences else 0.5 + place / 1000  # so the first comes first
        rows.append(f"{onset_s:.3f},{onset_s + LENGTH_S:.3f},{label},{confidence:.3f}")
    (folder / "0.csv").write_text("\n".join(rows) + "\n")


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")


def visit(page, client):
    page.goto(client.url)
    settle(page)


def press(page, *keys):
    """Without waiting between keys, as a quick typist would."""
    for key in keys:
        page.keyboard.press(key)
    settle(page)


def open_class(page, label):
    page.locator(".class", has=page.get_by_title(label, exact=True)).click()
    settle(page)


def labels(folder):
    return [segment.label for song in on_disk(folder) for segment in song]


def selected_ids(page):
    """When a folder is opened, its syllables are numbered from 0 as they were sung."""
    return page.evaluate("async () => [...(await import('/store.js')).store.selection].sort((a, b) => a - b)")
