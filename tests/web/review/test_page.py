"""The review page in Chromium, used as a person would, and judged by the files."""

import pytest
from playwright.sync_api import expect
from review_page import labels, open_class, press, selected_ids, visit, wait_until_idle, write_song
from reviewing import contents, on_disk, reviewing, write_bird

from songbox.demo import synth

pytestmark = pytest.mark.slow

PIXELS_PER_S = 600


def test_classes_are_corrected_from_the_keyboard(page, tmp_path, review):
    write_bird(tmp_path, 3)
    truth = labels(tmp_path)
    with reviewing(tmp_path) as client:
        strays = [client.get("class", label=label)["ids"][-1] for label in "bcd"]
        client.edit("relabel", ids=strays, label="a")
        client.edit("relabel", ids=client.get("class", label="c", order="time")["ids"][::2], label="z")
    before = contents(tmp_path)
    review()
    expect(page.locator(".tile .hint")).to_have_count(3)
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth > 0)")
    press(page, "Shift+ArrowRight", "Shift+ArrowRight", "*")
    expect(page.locator("#message")).to_have_text("Relabelled 3 syllables as hinted. Saved.")
    press(page, "PageUp")
    expect(page.locator("#class-note")).to_have_text("Sounds much like c")
    press(page, "=", "Enter")
    assert labels(tmp_path) == truth

    press(page, "F2", *"trill", "Enter")
    assert labels(tmp_path) == [{"c": "trill"}.get(label, label) for label in truth]
    press(page, "a", "a", "Delete", "?", "Enter", *"new", "Enter")
    now = labels(tmp_path)
    assert (now.count("a") - truth.count("a"), now.count("?"), now.count("new")) == (2, 1, 1)
    assert now.count("trill") == truth.count("c") - 5
    open_class(page, "Noise")
    press(page, "b")
    assert labels(tmp_path).count("b") == truth.count("b") + 1

    page.reload()
    wait_until_idle(page)
    press(page, *["Control+z"] * 9)
    assert contents(tmp_path) == before
    press(page, "Control+y", "Control+Shift+z")
    assert labels(tmp_path) == truth


@pytest.mark.parametrize("word", ["call", "ba"])
def test_a_new_label_may_start_with_a_classs_letter(page, tmp_path, review, word):
    write_bird(tmp_path, 1)
    truth = labels(tmp_path)
    review()
    press(page, "Shift+ArrowRight")
    press(page, "Enter", *word, "Enter")
    changed = [(was, now) for was, now in zip(truth, labels(tmp_path), strict=True) if was != now]
    assert changed == [("a", word)] * 2


def test_boundaries_are_corrected_from_the_keyboard(page, tmp_path, review):
    (truth,) = write_bird(tmp_path, 1)
    review()
    press(page, "Tab", "Home", "]", "]", "}")
    assert on_disk(tmp_path)[0][0][:2] == pytest.approx([truth[0][0] + 0.004, truth[0][1] + 0.002], abs=1e-5)
    press(page, "ArrowRight", "Delete", "ArrowLeft", "+", "b")
    found = on_disk(tmp_path)[0][1]
    assert (found.label, found[:2]) == ("b", pytest.approx(truth[1][:2], abs=0.005))
    press(page, "&")
    assert on_disk(tmp_path)[0][2] == pytest.approx((truth[2][0], truth[3][1], truth[2][2]), abs=1e-5)
    press(page, "/")
    times = [time for segment in on_disk(tmp_path)[0][2:4] for time in segment[:2]]
    assert times == pytest.approx([*truth[2][:2], *truth[3][:2]], abs=0.006)
    press(page, "Home", *"ddb")
    assert labels(tmp_path)[:3] == ["d", "d", "b"]


def test_the_song_is_drawn_dragged_and_played(page, tmp_path, review):
    (truth,) = write_bird(tmp_path, 1)
    review()
    press(page, "Tab", "Home", "Escape")
    page.locator("#overview").click(position={"x": 1, "y": 9})
    box = page.locator("#song").bounding_box()

    def drag(from_s, to_s):
        page.mouse.move(box["x"] + from_s * PIXELS_PER_S, box["y"] + 80)
        page.mouse.down()
        page.mouse.move(box["x"] + to_s * PIXELS_PER_S, box["y"] + 80, steps=3)
        page.mouse.up()
        wait_until_idle(page)

    page.wait_for_function(
        """([quiet, loud]) => {
          const pen = document.getElementById("song").getContext("2d");
          const column = (x) => pen.getImageData(x, 30, 1, 120).data;
          const red = (x) => Math.max(...column(x).filter((_, n) => n % 4 == 0));
          return red(loud) > red(quiet) + 80;
        }""",
        arg=[0.2 * PIXELS_PER_S, (truth[0].onset_s + 0.02) * PIXELS_PER_S],
    )
    drag(truth[0].onset_s, 0.35)
    drag(truth[0].offset_s, truth[1].offset_s)  # it stops at the neighbour
    drag(0.2, 0.1)
    press(page, "b")
    added, moved, *_ = on_disk(tmp_path)[0]
    assert added == pytest.approx((0.1, 0.2, "b"), abs=0.003)
    assert moved == pytest.approx((0.35, truth[1].onset_s, "a"), abs=0.003)

    with page.expect_response("**/api/sound?*") as played:
        press(page, "Space")
    assert "start_s=0.33" in played.value.url
    player = page.evaluate_handle("() => import('/web/player.js')")
    page.wait_for_function("(player) => !player.isPlaying()", arg=player)
    song = page.evaluate_handle("async () => (await import('/song.js')).song")
    press(page, "Shift+Space")
    page.wait_for_function("(song) => song.playheadS > 0.1", arg=song)
    assert "bad" not in page.locator("#message").get_attribute("class")


def test_labels_and_names_stay_text(page, tmp_path, review):
    label, name = "<img src=x onerror=a()>&#", '<b>&"é #?%'
    audio, segments = synth.sing(0, 2, 0)
    synth.write_recording(tmp_path / name / f"{name}.wav", audio, [s._replace(label=label) for s in segments])
    review(folder=tmp_path / name)
    expect(page.locator("#folder")).to_have_text(name)
    expect(page.locator("#recording")).to_have_text(f"{name}.wav")
    expect(page.locator("#class-name .chip")).to_have_text(label)
    expect(page.locator(".tile")).to_have_count(len(segments))
    press(page, "F2", *"</i>", "Enter")
    expect(page.locator("#message")).to_have_text(f"Renamed {label} to </i>. Saved.")
    assert set(labels(tmp_path)) == {"</i>"}


def test_tabs_follow_each_other_and_the_disk(page, tmp_path, review):
    write_bird(tmp_path, 1)
    client = review()
    visit(other := page.context.new_page(), client)
    page.bring_to_front()
    press(page, "F2", "A", "Enter")
    expect(other.locator(".class .chip").first).to_have_text("A")
    other.close()
    (tmp_path / "0.csv").write_text("onset_s,offset_s,label\n1,1.1,theirs\n")
    press(page, "Delete")
    expect(page.locator("#message")).to_contain_text("another program has changed it")
    expect(page.locator(".class .chip")).to_have_text(["theirs"])
    assert labels(tmp_path) == ["theirs"]
    press(page, "Delete")  # meant for a syllable that has gone
    assert labels(tmp_path) == ["theirs"]
    press(page, "PageDown", "Delete")
    assert labels(tmp_path) == []


def test_a_large_class_has_only_the_tiles_in_sight(page, tmp_path, review):
    write_bird(tmp_path, 1, seconds=20)
    rows = (f"{n / 250},{n / 250 + 0.003:.3f},a\n" for n in range(5000))
    (tmp_path / "0.csv").write_text("onset_s,offset_s,label\n" + "".join(rows))
    review()
    press(page, "End")
    expect(page.locator(".tile[aria-selected=true]")).to_have_attribute("aria-posinset", "5000")
    expect(page.locator(".tile[aria-selected=true]")).to_be_in_viewport()
    assert page.locator(".tile").count() < 100
    press(page, "Control+a", "Enter", "x", "Enter")
    assert labels(tmp_path) == ["x"] * 5000


def test_the_most_doubtful_of_all_classes_are_worked_through(page, tmp_path, review):
    def confirmed():
        return [place for place, own in enumerate(client.song(0)) if own["confirmed"]]

    write_song(tmp_path, "ababc?", [0.9, 0.2, 0.4, 0.8, 0.3, 0.1])
    client = review()
    press(page, "F4")
    expect(page.locator(".tile .label")).to_have_text(list("bcaba"))
    press(page, ".", "a", "a")  # a syllable's own letter confirms it too
    assert (labels(tmp_path), confirmed()) == (list("ababa?"), [1, 2])
    expect(page.locator(".tile")).to_have_count(2)
    press(page, "Control+z")
    assert (selected_ids(page), confirmed()) == ([2], [1])
    expect(page.locator(".tile")).to_have_count(3)
    page.reload()
    wait_until_idle(page)
    expect(page.locator("#class-name")).to_have_text("Most doubtful of all classes")
    client = review()
    assert client.get("doubtful")["ids"] == [2, 3, 0, 4]
    assert client.get("class", label="b")["ids"] == [3, 1]
    press(page, "PageDown")
    expect(page.locator(".tile").get_by_title("Confirmed")).to_have_count(1)
