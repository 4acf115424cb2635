"""Runs every analysis of grammar that the songs allow."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from songbox.analysis.automaton import Automaton, fit_automaton
from songbox.analysis.comparison import ModelScore, compare_models
from songbox.analysis.daytime import TimeOfDay, time_of_day
from songbox.analysis.history import HistoryFit, fit_history
from songbox.analysis.sources import is_timed
from songbox.analysis.thirds import Third, song_thirds
from songbox.errors import SongboxError
from songbox.events import Figures, TrialKind
from songbox.grammar.baseline import BASELINE_DAYS, MIN_SONGS, Baseline, fit_baseline
from songbox.grammar.bouts import Song
from songbox.grammar.change import ChangeDetector, GrammarChange
from songbox.grammar.contexts import FOLDS, Corpus
from songbox.grammar.counts import count_songs, tally, tally_trials
from songbox.grammar.figures import branch_point, figures
from songbox.grammar.periods import hour_start, local_day
from songbox.grammar.search import Growth, Smoothing, TreeSearch, fit_plain_tree
from songbox.grammar.tree import SuffixTree


class Likelihood(Struct, frozen=True):
    """The geometric mean probability of a held-out syllable. Both Markov models treat the start apart."""

    first_order: float | None = None
    suffix_tree: float | None = None
    history_network: float | None = None


class Hour(Struct, frozen=True):
    start_time: int
    figures: Figures


class AfterTrials(Struct, frozen=True):
    """What was sung after the trials of one kind, up to the next."""

    trials: int
    figures: Figures


class Analysis(Struct, kw_only=True):
    """What `--json` prints. `notes` say why any part is missing.

    `suffix_tree` predicts best. `overall`, `trials` and `time_of_day` are under a plainer tree of all the
    song, and `hours` and `changes` under the baseline's.
    """

    songs: int
    syllables: int
    labels: list[str]
    start_time: float | None = None
    end_time: float | None = None
    notes: list[str] = []
    likelihood: Likelihood = Likelihood()
    models: list[ModelScore] = []
    history_network: HistoryFit | None = None
    suffix_tree: SuffixTree
    growth: Growth
    smoothing: Smoothing
    overall: Figures
    thirds: list[Third]
    automaton: Automaton
    time_of_day: TimeOfDay | None = None
    baseline: Baseline | None = None
    hours: list[Hour] = []
    changes: list[GrammarChange] | None = None
    trials: dict[TrialKind, AfterTrials] = {}


def analyse(
    songs: Sequence[Song],
    baseline: Baseline | int = BASELINE_DAYS,
    seed: int = 0,
    heard_s: Mapping[int, float] | None = None,
) -> Analysis:
    """`baseline` is a fitted one, or how many of the first days with song to fit it on.

    `heard_s` is by the start of the hour. An hour that it lacks has no song rate.
    """
    if not songs:
        raise SongboxError("there is no song to analyse")
    sequences = [song.labels for song in songs]
    corpus = Corpus(sequences, seed)
    tree, growth, smoothing = TreeSearch(corpus).fit()
    plain = fit_plain_tree(sequences, seed)
    result = Analysis(
        songs=len(songs),
        syllables=len(corpus.codes),
        labels=corpus.labels,
        suffix_tree=tree,
        growth=growth,
        smoothing=smoothing,
        overall=figures(tally(plain, songs)),
        thirds=song_thirds(songs),
        automaton=fit_automaton(songs),
    )
    kinds = Counter(kind for song in songs for _, kind in song.trials)
    for kind, counts in sorted(tally_trials(plain, songs).items()):
        # A branch point stays one where feedback has left it only one way on.
        own = figures(counts)
        names = dict.fromkeys(point.context for point in result.overall.branch_points + own.branch_points)
        points = [branch_point(name, counts.following[name]) for name in names if name in counts.following]
        result.trials[kind] = AfterTrials(kinds[kind], replace(own, branch_points=points))
    if len(songs) >= FOLDS:
        result.models = compare_models(songs, seed)
        result.history_network = fit_history(songs, seed)
        first_order, variable = (m.likelihood for m in result.models if m.start_apart and not m.repeats_apart)
        result.likelihood = Likelihood(first_order, variable, result.history_network.likelihood)
    else:
        result.notes.append(f"Models are not compared: cross-validation needs at least {FOLDS} songs.")
    if is_timed(songs):
        songs = sorted(songs, key=lambda song: song.start_time)
        result.start_time, result.end_time = songs[0].start_time, songs[-1].start_time
        result.time_of_day = time_of_day(songs, plain, seed)
        _add_hours_and_changes(result, songs, baseline, seed, heard_s or {})
    else:
        result.notes.append("No hours, time of day or changes: not every recording has a clock time.")
    return result


def _add_hours_and_changes(
    result: Analysis, songs: Sequence[Song], usual: Baseline | int, seed: int, heard_s: Mapping[int, float]
) -> None:
    """Adds what the daemon would have said: each hour's figures, and the changes."""
    if isinstance(usual, Baseline):
        result.baseline = usual
    else:
        days = sorted({local_day(song.start_time) for song in songs})[:usual]
        try:
            result.baseline = fit_baseline([s for s in songs if local_day(s.start_time) in days], seed)
        except SongboxError:
            result.notes.append(
                f"No surprise or changes: a baseline needs {MIN_SONGS} songs in the first {usual} day(s)."
            )
    baseline = result.baseline
    hours = count_songs(baseline, songs, hour_start)
    result.hours = [Hour(at, figures(hours[at], heard_s.get(at), baseline)) for at in sorted(hours)]
    if baseline and (later := [song for song in songs if song.start_time > baseline.end_time]):
        detector = ChangeDetector(baseline)
        result.changes = [change for song in later for change in detector.add(song)]
    elif baseline:
        result.notes.append("No test for changes: no song comes after the baseline.")
