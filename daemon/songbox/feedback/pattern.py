"""Patterns over the latest labels, such as `d e`. docs/reference/feedback.md has the syntax."""

import json
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.grammar.bouts import is_bout_gap
from songbox.grammar.tree import START
from songbox.song import UNKNOWN, Syllable

MAX_LENGTH = 32  # the recogniser remembers no more

_LABEL = r'"(?:[^"\\]|\\.)*"|[^\s"|!*+{}^.]+'
_WORD = re.compile(
    rf"(?P<negated>!)?(?P<labels>(?:{_LABEL})(?:\|(?:{_LABEL}))*|(?<!!)\.)"
    r"(?P<count>[*+]|\{(?P<least>[0-9]{1,3})(?P<comma>,(?P<most>[0-9]{1,3})?)?\})?"
)


class Term(NamedTuple):
    """From `least` to `most` syllables in a row, each with one of these labels."""

    labels: frozenset[str]
    least: int = 1
    most: int = 1


class Pattern(NamedTuple):
    before: tuple[Term, ...]
    labels: frozenset[str]
    """Of the target itself."""

    def matches(self, past: Sequence[str], label: str) -> bool:
        """`past` is from `bout_so_far`."""
        # Backwards, with every place that the terms so far can reach, so no pattern is ever slow.
        places = {len(past)} if label in self.labels else set()
        for term in reversed(self.before):
            reached = set()
            for count in range(term.most + 1):
                if count >= term.least:
                    reached |= places
                if not (
                    places := {place - 1 for place in places if place and past[place - 1] in term.labels}
                ):
                    break
            places = reached
        return bool(places)


def bout_so_far(syllables: Sequence[Syllable], onset: int, since: int) -> list[str]:
    """The labels of the bout that leads up to an onset. `syllables` has all from the sample `since` on.

    The labels open with START only if the silence before the first of them was heard.
    """
    labels = []
    for syllable in reversed(syllables):
        if is_bout_gap(syllable.offset_sample, onset):
            break
        labels.append(syllable.label)
        onset = syllable.onset_sample
    return [START] * is_bout_gap(since, onset) + labels[::-1]


def parse_pattern(text: str, labels: Collection[str]) -> Pattern:
    """`labels` are the model's."""
    words = re.findall(r'(?:"(?:[^"\\]|\\.)*"|\S)+', text)
    terms = [_term(word, labels) for word in words]
    if not terms or terms[-1][1:] != (1, 1) or not terms[-1].labels - {START, UNKNOWN}:
        raise SongboxError("it must end in the target: one syllable, with no count")
    if any(START in term.labels for term in terms[1:]):
        raise SongboxError("`^` is the start of a bout, so it can only come first")
    if len(terms) > MAX_LENGTH or sum(term.least for term in terms) > MAX_LENGTH:
        raise SongboxError(f"it is over {MAX_LENGTH} syllables long; shorten it")
    return Pattern(tuple(terms[:-1]), terms[-1].labels - {UNKNOWN})


def _term(word: str, known: Collection[str]) -> Term:
    if word in known and not re.fullmatch(r'[^\s"|!*+{}^.]+', word):
        quoted = json.dumps(word, ensure_ascii=False)
        raise SongboxError(
            f"{word!r} is a label, but has a sign of the syntax in it; for the label, write {quoted}"
        )
    if word == "^":
        return Term(frozenset([START]))
    if not (parts := _WORD.fullmatch(word)):
        raise SongboxError(
            f"cannot read {word[:80]!r}; write a label, a|b, !a or a dot, with *, + or {{2,3}} after it for "
            'repeats, and put a label that has such signs in "quotes"'
        )
    every = frozenset([*known, UNKNOWN])
    named = frozenset(_label(each, every) for each in re.findall(_LABEL, parts["labels"])) or every
    least, most = {None: (1, 1), "*": (0, MAX_LENGTH), "+": (1, MAX_LENGTH)}.get(parts["count"]) or (
        int(parts["least"]),
        int(parts["most"] or (MAX_LENGTH if parts["comma"] else parts["least"])),
    )
    if not max(least, 1) <= most <= MAX_LENGTH:
        raise SongboxError(
            f"the count in {word!r} is not valid; give the lower first, and at most {MAX_LENGTH}"
        )
    return Term(every - named if parts["negated"] else named, least, most)


def _label(text: str, known: frozenset[str]) -> str:
    try:
        label: str = json.loads(text) if text.startswith('"') else text
    except ValueError:
        raise SongboxError(
            f'cannot read {text[:80]!r}; within quotes, write \\\\ for \\ and \\" for "'
        ) from None
    if label in known:
        return label
    names = ", ".join(map(repr, sorted(known - {UNKNOWN})))
    fix = "put a space between labels" if label and set(label) <= known else f"its labels are {names}"
    raise SongboxError(f"the model has no label {label[:80]!r}; {fix}")
