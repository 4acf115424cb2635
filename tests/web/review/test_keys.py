"""No key or click changes a syllable that the user did not mean, or undoes saved work unasked."""

import pytest
from playwright.sync_api import expect
from review_page import labels, open_class, press, selected_ids, wait_until_idle, write_song
from reviewing import contents, on_disk

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("song", "keys", "expected"),
    [
        pytest.param("a a a a e h", "h e r Escape", "h e a a e h", id="a stray letter undoes nothing"),
        pytest.param("a a a d i intro", "d i Enter", "d i a d i intro", id="letters spell no word"),
        pytest.param("a a i intro", "Enter i n t r o Enter i", "intro i i intro", id="Enter starts a word"),
        pytest.param("a a a e h", "h r e Delete", "h a a e h", id="a stray letter stops the run"),
        pytest.param("a a a e h", "h r Backspace e", "h e a e h", id="Backspace erases a stray letter"),
        pytest.param("a a a j k", "j Backspace k", "k a a j k", id="Backspace goes back"),
        pytest.param("a a a j k", "Tab j Backspace k", "k a a j k", id="Backspace goes back in the song"),
        pytest.param("a a a j k", "j k Backspace Backspace k j", "k j a j k", id="Backspace twice"),
        pytest.param("a a a j k", "Backspace", "a a a j k", id="Backspace deletes nothing"),
        pytest.param(
            "a a j k", "j Backspace Control+a k", "j k j k", id="a recalled tile is not of the class"
        ),
        pytest.param("a b b", "Delete Delete", "b b", id="a run ends with its class"),
        pytest.param("a a b c", "End b c", "a b b c", id="a run does not turn back"),
        pytest.param("a a a /", "PageDown /", "/ a a /", id="a class called like a command"),
        pytest.param("a a = b", "PageDown = b", "= b = b", id="a class called like a dialog's key"),
        pytest.param("/ a", "a Tab Home /", "a a", id="and when that class has gone"),
        pytest.param("a a b", "= N o i s e Enter", "b", id="merging into Noise"),
        pytest.param("noise noise", "F2 N o i s e Enter", "Noise Noise", id="a change of case is a rename"),
        pytest.param("a b", "Enter u n s u r e Enter", "? b", id="relabelling as Unsure"),
        pytest.param("a a b", "+ b", "a a b", id="a refused edit stops the run"),
        pytest.param("a b c", "Tab ArrowRight Tab c", "a b c", id="Tab selects no other syllable"),
        pytest.param("a a b c", "Shift+ArrowRight b Control+z c", "c c b c", id="undo selects what it undid"),
        pytest.param("a a b", "End Delete Control+z Control+y b", "a b", id="redo selects no other syllable"),
        pytest.param("a a b", "Escape Control+a /", "a a b", id="only one syllable is split"),
    ],
)
def test_keys(page, tmp_path, review, song, keys, expected):
    review(song.split())
    press(page, *keys.split())
    assert labels(tmp_path) == expected.split()
    expect(page.locator("#message")).not_to_contain_text("Cannot read")


def test_keys_typed_ahead_of_a_slow_server_mean_the_same(page, tmp_path, review):
    review("aaabb")
    held = []
    page.route("**/api/edit", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/edit"):
        for key in ["Enter", "x", "Enter", "x", "PageDown", "F2", *"new", "Enter"]:
            page.keyboard.press(key)
    page.wait_for_function("() => document.body.classList.contains('busy')")
    held[0].continue_()
    wait_until_idle(page)
    assert labels(tmp_path) == ["x", "x", "a", "new", "new"]


def test_the_end_of_measuring_selects_no_other_syllable(page, tmp_path, review):
    def early(route, change):
        route.fulfill(json=change(route.fetch().json()))

    page.route("**/api/refresh*", lambda route: early(route, lambda own: own | {"measured": 0.5}), times=1)
    page.route("**/api/class?*", lambda route: early(route, lambda own: own | {"ids": [2, 1, 0]}), times=1)
    review("aaab")
    expect(page.locator(".tile[aria-posinset='1']")).to_have_attribute("title", "0.wav, 0.100 s")
    press(page, "b")
    assert labels(tmp_path) == list("aaab")


@pytest.mark.parametrize("dropdown", ["#order", "#recording"])
def test_a_closed_dropdown_gets_no_letters(page, tmp_path, review, dropdown):
    review("aaalo")
    press(page, "ArrowRight")
    page.click(dropdown)
    press(page, "Escape")
    press(page, "l", "o")
    assert labels(tmp_path) == list("alolo")
    expect(page.locator("#order")).to_have_value("doubtful")


def test_the_controls_keep_the_keys_after_shift_tab_until_esc(page, tmp_path, review):
    review("aal")
    press(page, "Shift+Tab")
    page.focus("#order")
    press(page, "l", "l", "Delete")
    assert labels(tmp_path) == list("aal")
    press(page, "Escape", "l")
    assert labels(tmp_path) == list("lal")


@pytest.mark.parametrize("pane", ["gallery", "song"])
def test_with_nothing_selected_the_arrows_start_from_their_side(page, review, pane):
    review("a" * 60)
    press(page, *["Tab"] * (pane == "song"), "Escape", "ArrowLeft")
    [last_in_sight] = selected_ids(page)
    assert 10 < last_in_sight < 40
    press(page, "Escape", "End")
    assert selected_ids(page) == [59]
    press(page, "Escape", "ArrowRight")
    [first_in_sight] = selected_ids(page)
    assert 20 < first_in_sight < 55
    press(page, "Escape", "Home")
    assert selected_ids(page) == [0]


def test_a_selection_out_of_sight_is_shown_and_not_changed(page, tmp_path, review):
    review("a" * 80 + "b")
    page.locator("#gallery").evaluate("(gallery) => (gallery.scrollTop = 1000)")
    press(page, "b", "b")
    assert labels(tmp_path).count("b") == 1
    expect(page.locator(".tile[aria-selected=true]")).to_be_in_viewport()
    press(page, "Escape", "b")
    assert labels(tmp_path)[:2] == ["b", "a"]


@pytest.mark.parametrize(("song", "expected"), [("abb", "bb"), ("aab", "ab")])
def test_a_double_click_is_one_click(page, tmp_path, review, song, expected):
    review(song)
    page.dblclick("[data-command=noise]", delay=80)
    wait_until_idle(page)
    assert labels(tmp_path) == list(expected)


@pytest.mark.parametrize("key", ["/", "]"])
def test_a_deselected_tile_is_left_alone(page, tmp_path, review, key):
    review("aaa")
    (before,) = on_disk(tmp_path)
    for _ in range(2):
        page.locator(".tile[aria-posinset='3']").click(modifiers=["Control"])
    press(page, key)
    (after,) = on_disk(tmp_path)
    assert after[0] != before[0] and after[-2:] == before[-2:]


def test_syllables_far_apart_are_not_joined(page, tmp_path, review):
    write_song(tmp_path, "a")
    (tmp_path / "0.csv").write_text("onset_s,offset_s,label\n0.4,0.5,a\n2,2.1,b\n")
    before = contents(tmp_path)
    review()
    press(page, "&")
    expect(page.locator("#message")).to_contain_text("1,500 ms apart")
    assert contents(tmp_path) == before


def test_a_command_whose_key_names_a_class_keeps_its_button(page, tmp_path, review):
    review("a/")
    open_class(page, "a")
    expect(page.locator("[data-command=split] kbd")).to_be_hidden()
    page.click("[data-command=split]")
    wait_until_idle(page)
    assert labels(tmp_path) == list("aa/")
