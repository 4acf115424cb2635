-- Columns have the names of the events' fields. Lists and counts are JSON.
CREATE TABLE syllables (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL,
    label TEXT NOT NULL, confidence REAL NOT NULL,
    onset_sample INTEGER NOT NULL, offset_sample INTEGER NOT NULL,
    onset_time REAL NOT NULL, offset_time REAL NOT NULL,
    model TEXT NOT NULL
);
CREATE INDEX syllables_by_bird ON syllables (bird, onset_time);

CREATE TABLE bouts (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL,
    labels TEXT NOT NULL,
    onset_sample INTEGER NOT NULL, offset_sample INTEGER NOT NULL,
    onset_time REAL NOT NULL, offset_time REAL NOT NULL,
    model TEXT NOT NULL
);

CREATE TABLE statuses (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL,
    state TEXT NOT NULL, detail TEXT NOT NULL, time REAL NOT NULL,
    sample INTEGER NOT NULL, lost_samples INTEGER NOT NULL
);

CREATE TABLE hours (
    box TEXT NOT NULL, bird TEXT NOT NULL, model TEXT NOT NULL,
    start_time INTEGER NOT NULL, end_time INTEGER NOT NULL,
    bouts INTEGER NOT NULL, syllables TEXT NOT NULL, transitions TEXT NOT NULL,
    syllable_entropy_bits REAL, transition_entropy_bits REAL,
    PRIMARY KEY (box, bird, model, start_time)
);
