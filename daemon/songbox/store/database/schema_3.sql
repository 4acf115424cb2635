-- Version 3, on top of schema_2.sql. New columns come last, so that those of an export keep their places.

-- SONG
-- `wrong_bird` is 1 for another bird's song. The acoustic measures after it are NULL where they are not known.
ALTER TABLE syllables ADD COLUMN wrong_bird INTEGER NOT NULL DEFAULT 0;
ALTER TABLE syllables ADD COLUMN duration_ms REAL;
ALTER TABLE syllables ADD COLUMN gap_before_ms REAL;
ALTER TABLE syllables ADD COLUMN amplitude_db REAL;
ALTER TABLE syllables ADD COLUMN pitch_hz REAL;
ALTER TABLE syllables ADD COLUMN mean_frequency_hz REAL;
ALTER TABLE syllables ADD COLUMN wiener_entropy REAL;
ALTER TABLE syllables ADD COLUMN goodness_of_pitch REAL;
ALTER TABLE syllables ADD COLUMN frequency_modulation_deg REAL;

ALTER TABLE bouts ADD COLUMN wrong_bird INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bouts ADD COLUMN trial TEXT;
ALTER TABLE statuses ADD COLUMN wrong_bird_since_time REAL;

-- `measure` is NULL for a change of grammar.
ALTER TABLE changes ADD COLUMN measure TEXT;

-- A box without a model has sounds in place of syllables. They are not events, so `serial` counts them alone.
CREATE TABLE sounds (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, serial INTEGER NOT NULL,
    onset_sample INTEGER NOT NULL, offset_sample INTEGER NOT NULL,
    onset_time REAL NOT NULL, offset_time REAL NOT NULL, wrong_bird INTEGER NOT NULL DEFAULT 0,
    duration_ms REAL, gap_before_ms REAL, amplitude_db REAL, pitch_hz REAL, mean_frequency_hz REAL,
    wiener_entropy REAL, goodness_of_pitch REAL, frequency_modulation_deg REAL
);
CREATE INDEX sounds_by_bird ON sounds (bird, onset_time);

-- EXPERIMENTS
ALTER TABLE triggers ADD COLUMN wrong_bird INTEGER NOT NULL DEFAULT 0;
ALTER TABLE triggers ADD COLUMN pitch_window_ms TEXT;
ALTER TABLE triggers ADD COLUMN pitch_range_hz TEXT;
ALTER TABLE triggers ADD COLUMN settings TEXT;
ALTER TABLE triggers ADD COLUMN phase TEXT;

ALTER TABLE escapes ADD COLUMN wrong_bird INTEGER NOT NULL DEFAULT 0;
ALTER TABLE escapes ADD COLUMN pitch_window_ms TEXT;
ALTER TABLE escapes ADD COLUMN pitch_range_hz TEXT;
ALTER TABLE escapes ADD COLUMN settings TEXT;
ALTER TABLE escapes ADD COLUMN phase TEXT;

CREATE TABLE thresholds (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    target TEXT NOT NULL, time REAL NOT NULL, reason TEXT NOT NULL, shift TEXT NOT NULL,
    trigger_share REAL NOT NULL, threshold_hz REAL, previous_hz REAL, renditions INTEGER NOT NULL, start_hz REAL,
    pattern TEXT NOT NULL, pitch_window_ms TEXT NOT NULL, pitch_range_hz TEXT NOT NULL, model TEXT NOT NULL
);
CREATE UNIQUE INDEX thresholds_in_order ON thresholds (run, serial);

-- A row with a negative serial has the outcome 'playing'. Its event takes its place when the sound has ended.
CREATE TABLE presentations (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    playlist TEXT NOT NULL, stimulus TEXT NOT NULL,
    onset_sample INTEGER NOT NULL, offset_sample INTEGER NOT NULL,
    onset_time REAL NOT NULL, offset_time REAL NOT NULL, outcome TEXT NOT NULL, exact INTEGER NOT NULL,
    day TEXT NOT NULL, number INTEGER NOT NULL, repeat INTEGER NOT NULL,
    seed INTEGER NOT NULL, gain_db REAL NOT NULL
);
CREATE UNIQUE INDEX presentations_in_order ON presentations (run, serial);
CREATE INDEX presentations_by_bird ON presentations (bird, onset_time);
CREATE INDEX presentations_by_playlist ON presentations (bird, playlist);

-- A pulse's `onset_sample` has a fraction.
CREATE TABLE pulses (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    direction TEXT NOT NULL, onset_sample REAL NOT NULL, onset_time REAL NOT NULL, exact INTEGER NOT NULL
);
CREATE UNIQUE INDEX pulses_in_order ON pulses (run, serial);
CREATE INDEX pulses_by_bird ON pulses (bird, onset_time);
CREATE INDEX pulses_by_box ON pulses (box, direction, run, serial);

-- LOSSES
-- A row without a box and a bird is about all of them.
CREATE TABLE losses (
    box TEXT, bird TEXT, what TEXT NOT NULL, start_time REAL NOT NULL, end_time REAL NOT NULL,
    cause TEXT NOT NULL
);
INSERT INTO losses
SELECT box, bird, 'audio', time - lost_samples / 32000.0, time, detail FROM statuses WHERE lost_samples > 0;

-- These are copies of the losses whose alert a reload has dismissed.
CREATE TABLE dismissed_losses (
    box TEXT, bird TEXT, what TEXT NOT NULL, start_time REAL NOT NULL, end_time REAL NOT NULL,
    cause TEXT NOT NULL
);

-- RELABELLING
-- `relabel` moves the rows that it replaces to these three. They copy the originals' columns, so they come
-- after every ALTER above, and a later version that adds a column to an original must add it here too.
CREATE TABLE replaced_syllables AS SELECT * FROM syllables WHERE 0;
CREATE UNIQUE INDEX replaced_syllables_in_order ON replaced_syllables (run, serial);
CREATE INDEX replaced_syllables_by_bird ON replaced_syllables (bird, onset_time);
CREATE TABLE replaced_bouts AS SELECT * FROM bouts WHERE 0;
CREATE UNIQUE INDEX replaced_bouts_in_order ON replaced_bouts (run, serial);
CREATE INDEX replaced_bouts_by_bird ON replaced_bouts (bird, onset_time);
CREATE TABLE replaced_changes AS SELECT * FROM changes WHERE 0;
CREATE UNIQUE INDEX replaced_changes_in_order ON replaced_changes (run, serial);

-- A passage is saved song that was relabelled as a whole. `model` gave its present rows, or is
-- empty if an overlapping passage has since replaced some of them.
CREATE TABLE passages (
    number INTEGER PRIMARY KEY, box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL,
    recordings TEXT NOT NULL, start_sample INTEGER NOT NULL, end_sample INTEGER NOT NULL,
    start_time REAL NOT NULL, end_time REAL NOT NULL,
    model TEXT NOT NULL, row_count INTEGER NOT NULL
);
CREATE INDEX passages_by_bird ON passages (bird, start_time);
CREATE INDEX passages_by_length ON passages (end_time - start_time);

-- `time` is when the relabelling last finished, and `baseline` is the one that it fitted or kept.
CREATE TABLE relabellings (
    bird TEXT NOT NULL, model TEXT NOT NULL, is_finished INTEGER NOT NULL, time REAL, baseline TEXT,
    PRIMARY KEY (bird, model)
);
