"""A suffix tree as the decoder's grammar."""

from collections.abc import Sequence

from songbox.grammar.tree import START, Context, SuffixTree
from songbox.model.manifest import Hmm
from songbox.song import UNKNOWN


def tree_to_hmm(
    tree: SuffixTree, classes: Sequence[str], uniform_share: float, max_contexts: int = 500
) -> Hmm:
    """The automaton that predicts as the tree does, mixed with `uniform_share` (over 0) of even chances.

    `classes` end with `?`. The decoder does not know where a song starts, so contexts that reach back to the
    start are left out. Its time grows with the contexts; past `max_contexts` the rarest are left out too.
    """
    code_of = {label: code for code, label in enumerate(classes)}
    numbers: dict[Context, int] = {(): 0} | {(label,): n for n, label in enumerate(classes[:-1], 1)}
    for node in sorted(tree.nodes, key=lambda node: (-node.visits, len(node.context))):
        if START not in node.context and all(label in code_of for label in node.context):
            # To arrive at `a b c`, the automaton must have remembered `a b`, even if that predicts nothing.
            prefixes = (node.context[:end] for end in range(2, len(node.context) + 1))
            new = [prefix for prefix in prefixes if prefix not in numbers]
            if len(numbers) + len(new) > max_contexts:
                break
            numbers.update({prefix: number for number, prefix in enumerate(new, len(numbers))})

    def after(past: Context) -> int:
        return next(numbers[past[first:]] for first in range(len(past) + 1) if past[first:] in numbers)

    def chances(context: Context) -> list[float]:
        known = [*(tree.probability(context, label) for label in classes[:-1]), 0.0]
        total = sum(known)
        return [(1 - uniform_share) * chance / total + uniform_share / len(classes) for chance in known]

    return Hmm(
        [code_of[context[-1] if context else UNKNOWN] for context in numbers],
        [[after((*context, label)) for label in classes] for context in numbers],
        [chances(context) for context in numbers],
    )
