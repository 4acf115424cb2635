-- Columns have the names of the events' fields. Lists and counts are JSON.
CREATE TABLE runs (number INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE, latest_time REAL NOT NULL);

CREATE TABLE syllables (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    label TEXT NOT NULL, confidence REAL NOT NULL,
    onset_sample INTEGER NOT NULL, offset_sample INTEGER NOT NULL,
    onset_time REAL NOT NULL, offset_time REAL NOT NULL,
    model TEXT NOT NULL
);
CREATE UNIQUE INDEX syllables_in_order ON syllables (run, serial);
CREATE INDEX syllables_by_bird ON syllables (bird, onset_time);

CREATE TABLE bouts (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    labels TEXT NOT NULL,
    onset_sample INTEGER NOT NULL, offset_sample INTEGER NOT NULL,
    onset_time REAL NOT NULL, offset_time REAL NOT NULL,
    model TEXT NOT NULL
);
CREATE UNIQUE INDEX bouts_in_order ON bouts (run, serial);
CREATE INDEX bouts_by_bird ON bouts (bird, onset_time);

CREATE TABLE statuses (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    state TEXT NOT NULL, detail TEXT NOT NULL, time REAL NOT NULL,
    sample INTEGER NOT NULL, lost_samples INTEGER NOT NULL,
    alerts TEXT NOT NULL, sounds_like TEXT, lights TEXT, replay_port INTEGER
);
CREATE UNIQUE INDEX statuses_in_order ON statuses (run, serial);

CREATE TABLE changes (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    time REAL NOT NULL, since_time REAL NOT NULL, context TEXT NOT NULL, label TEXT NOT NULL,
    old REAL NOT NULL, new REAL NOT NULL, visits INTEGER NOT NULL,
    baseline TEXT NOT NULL, model TEXT NOT NULL
);
CREATE UNIQUE INDEX changes_in_order ON changes (run, serial);

-- The last row of a bird and model is the one last in use.
CREATE TABLE baselines (
    bird TEXT NOT NULL, model TEXT NOT NULL, is_fitted INTEGER NOT NULL, id TEXT NOT NULL,
    baseline TEXT NOT NULL,
    PRIMARY KEY (bird, model, is_fitted, id)
);

CREATE TABLE detectors (
    bird TEXT NOT NULL, model TEXT NOT NULL, baseline TEXT NOT NULL,
    song_time REAL NOT NULL, state TEXT NOT NULL,
    PRIMARY KEY (bird, model, baseline)
);

CREATE TABLE hours (
    box TEXT NOT NULL, bird TEXT NOT NULL, model TEXT NOT NULL,
    start_time INTEGER NOT NULL, end_time INTEGER NOT NULL, heard_s REAL NOT NULL,
    bouts INTEGER NOT NULL, syllables TEXT NOT NULL, transitions TEXT NOT NULL,
    syllable_entropy_bits REAL, transition_entropy_bits REAL,
    baseline TEXT, contexts TEXT NOT NULL, figures TEXT NOT NULL,
    PRIMARY KEY (box, bird, model, start_time)
);

-- The last hour of the same counts by the minute, so that the 60-minute window outlives a restart.
CREATE TABLE minutes AS SELECT * FROM hours;
CREATE UNIQUE INDEX minutes_by_box ON minutes (box, bird, model, start_time);
