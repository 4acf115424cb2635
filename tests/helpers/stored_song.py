"""A state folder with made-up syllables."""

from contextlib import closing

from songbox.store.database.records import FILE_NAME, open_for_writing


def state(folder, syllables, breaks=()):
    """`syllables` are (bird, run, label, onset in seconds), and `breaks` (bird, run, seconds)."""
    with closing(open_for_writing(folder / FILE_NAME)) as database, database:
        database.executemany(
            "INSERT INTO syllables (box, bird, run, seq, serial, label, confidence, onset_sample, "
            "offset_sample, onset_time, offset_time, model) "
            "VALUES ('box', ?1, ?2, ?5, round(?4 * 1000) + ?5, ?3, 1, round(?4 * 32000), "
            "round(?4 * 32000) + 1600, 1e9 + ?4, 1e9 + ?4 + 0.05, 'm')",
            [(*row, seq) for seq, row in enumerate(syllables)],
        )
        database.executemany(
            "INSERT INTO statuses (box, bird, run, seq, serial, state, detail, time, sample, lost_samples, "
            "alerts) VALUES ('box', ?1, ?2, 0, round(?3 * 1000), 'gap', '', 0, round(?3 * 32000), 1, '{}')",
            breaks,
        )
    return folder
