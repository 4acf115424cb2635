"""The grammar of stored or labelled song. docs/reference/grammar.md describes each analysis."""

from songbox.analysis.automaton import fit_automaton
from songbox.analysis.comparison import compare_models
from songbox.analysis.daytime import time_of_day
from songbox.analysis.grammar import Analysis, analyse
from songbox.analysis.history import fit_history
from songbox.analysis.sources import read_songs
from songbox.analysis.traces import history_traces, write_traces
from songbox.grammar.baseline import Baseline, fit_baseline
from songbox.grammar.bouts import Song, split_songs
from songbox.grammar.change import ChangeDetector
from songbox.grammar.counts import tally, tally_trials
from songbox.grammar.figures import figures
from songbox.grammar.search import fit_tree

__all__ = [
    "Analysis",
    "Baseline",
    "ChangeDetector",
    "Song",
    "analyse",
    "compare_models",
    "figures",
    "fit_automaton",
    "fit_baseline",
    "fit_history",
    "fit_tree",
    "history_traces",
    "read_songs",
    "split_songs",
    "tally",
    "tally_trials",
    "time_of_day",
    "write_traces",
]
