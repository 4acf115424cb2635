"""A browser ignores a misspelt colour without any error, so the names are checked here."""

import re
from pathlib import Path

import songbox.web


def test_every_css_variable_that_is_used_is_defined():
    files = Path(songbox.web.__file__).parent.rglob("static/*")
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    used = {*re.findall(r"var\(--([\w-]+)", text), *re.findall(r'themeColour\("([\w-]+)"', text)}
    defined = set(re.findall(r'--([\w-]+)[:"]', text))
    assert "accent" in used and used - defined == set()
