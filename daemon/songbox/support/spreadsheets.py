"""Keeps text in a CSV file from being run as a formula."""

import re

# A sign by itself and a negative whole number stay as they are in a spreadsheet.
_FORMULA = re.compile(r"'*\s*(?!-[1-9][0-9]*\Z)[-+=@].", re.DOTALL)


def text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Labels like `@` and `-` need none."""
    return f"'{text}" if _FORMULA.match(text) else text


def cell_text(cell: str) -> str:
    """The inverse of `text_cell`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
