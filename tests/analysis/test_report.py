"""The reports as a browser shows them."""

import base64
import random
import re
from datetime import timedelta

import numpy as np
import pytest
from browser import chromium, page  # noqa: F401
from known_grammars import FIRST_DAY, song
from planted_song import PHASES, START, renditions, store_experiment

from songbox.analysis import analyse, compare_models, fit_history, grammar
from songbox.analysis.acoustic.analysis import analyse_acoustics
from songbox.analysis.acoustic.sources import from_database
from songbox.analysis.report import plots, write_report
from songbox.analysis.report.acoustic import write_acoustic_report

# ruff: noqa: F811
pytestmark = pytest.mark.slow

LABELS = [f"{letter}{number}_note" for letter in "abcdef" for number in range(5)]

BROKEN_NUMBERS = r"""() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const number of walker.currentNode.data.matchAll(/[-+]?\d[-\d.,:]*\d/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, number.index);
      range.setEnd(walker.currentNode, number.index + number[0].length);
      if (range.getClientRects().length > 1) broken.push(number[0]);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def analysis():
    """Thirty classes, in ten chunks of three. Each chunk leads to four others."""
    dice, songs = random.Random(0), []
    ways = [[(chunk + 1) % 10, *dice.sample(range(10), 3)] for chunk in range(10)]
    for number in range(240):
        labels, chunk = [], 0
        for _ in range(12):
            labels += LABELS[3 * chunk :][:3]
            chunk = dice.choice(ways[chunk])
        start = FIRST_DAY + timedelta(days=number // 80, hours=7 + number % 80 / 8)
        songs.append(song(labels, start.timestamp()))
    with pytest.MonkeyPatch.context() as patch:  # The page needs the models' scores, but not good ones.
        patch.setattr(grammar, "compare_models", lambda *_: compare_models([song("ab" * 4)] * 4))
        patch.setattr(grammar, "fit_history", lambda *_: fit_history([song("ab" * 4)] * 4))
        return analyse(songs)


@pytest.fixture(scope="module")
def report(analysis, tmp_path_factory):
    write_report(path := tmp_path_factory.mktemp("report") / "report.html", analysis, "thirty classes")
    return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def acoustic_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("acoustic")
    columns = renditions(np.random.default_rng(0), START + 7 * np.arange(45), np.repeat(PHASES, 15))
    store_experiment(folder / "songbox.sqlite", columns, labels="ddeeee")
    stored = from_database(folder / "songbox.sqlite", None, -np.inf, np.inf)
    write_acoustic_report(folder / "report.html", analyse_acoustics(stored, ["d"]), "red12")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize(
    ("kind", "first"), [("report", "Syntax diagram"), ("acoustic_report", "Learning curve")]
)
def test_text_is_large_enough_and_numbers_stay_whole(page, request, kind, first, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content(request.getfixturevalue(kind))
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert page.evaluate(BROKEN_NUMBERS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.get_by_alt_text(first).bounding_box()["width"] <= 1056
    for image in page.locator("img").all():
        svg = base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()
        scale = image.bounding_box()["width"] / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        assert scale * min(map(float, re.findall(r"font[^;]*?([\d.]+)px", svg))) >= 10.9


def test_the_lines_of_a_plot_differ_in_colour_and_in_name(analysis, monkeypatch):
    monkeypatch.setattr(plots, "COLOURS", plots.COLOURS[:4])  # too few to go round
    panels = [axes for draw in (plots.over_the_day, plots.over_the_days) for axes in draw(analysis).axes]
    assert max(len(axes.lines) for axes in panels) == 4
    for axes in panels:
        names = {text.get_text() for text in axes.get_legend().get_texts()}
        assert len({line.get_color() for line in axes.lines}) == len(names) == len(axes.lines)
