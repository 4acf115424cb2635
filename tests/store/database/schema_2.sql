-- Version 2, on top of schema.sql. New columns come last, so that those of an export keep their places.
ALTER TABLE syllables ADD COLUMN early_seq INTEGER;
ALTER TABLE syllables ADD COLUMN trial TEXT;
ALTER TABLE syllables ADD COLUMN masked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE syllables ADD COLUMN heard_as TEXT;
ALTER TABLE bouts ADD COLUMN masked_places TEXT NOT NULL DEFAULT '[]';
ALTER TABLE statuses ADD COLUMN armed INTEGER;

CREATE TABLE triggers (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    target TEXT NOT NULL, label TEXT NOT NULL, confidence REAL NOT NULL,
    onset_sample INTEGER NOT NULL, decided_sample INTEGER NOT NULL,
    onset_time REAL NOT NULL, decided_time REAL NOT NULL,
    pitch_hz REAL, early_seq INTEGER, pattern TEXT NOT NULL, pitch_above_hz REAL, pitch_below_hz REAL,
    model TEXT NOT NULL,
    catch INTEGER NOT NULL, outcome TEXT NOT NULL, played_sample INTEGER
);
CREATE UNIQUE INDEX triggers_in_order ON triggers (run, serial);
CREATE INDEX triggers_by_bird ON triggers (bird, onset_time);

CREATE TABLE escapes (
    box TEXT NOT NULL, bird TEXT NOT NULL, run TEXT NOT NULL, seq INTEGER NOT NULL, serial INTEGER NOT NULL,
    target TEXT NOT NULL, label TEXT NOT NULL, confidence REAL NOT NULL,
    onset_sample INTEGER NOT NULL, decided_sample INTEGER NOT NULL,
    onset_time REAL NOT NULL, decided_time REAL NOT NULL,
    pitch_hz REAL, early_seq INTEGER, pattern TEXT NOT NULL, pitch_above_hz REAL, pitch_below_hz REAL,
    model TEXT NOT NULL
);
CREATE UNIQUE INDEX escapes_in_order ON escapes (run, serial);
CREATE INDEX escapes_by_bird ON escapes (bird, onset_time);

-- The box joins the key, which takes a new table. The rows that are there belong to no box.
ALTER TABLE detectors RENAME TO old_detectors;
CREATE TABLE detectors (
    bird TEXT NOT NULL, model TEXT NOT NULL, baseline TEXT NOT NULL,
    song_time REAL NOT NULL, state TEXT NOT NULL, box TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (bird, model, baseline, box)
);
INSERT INTO detectors SELECT *, '' FROM old_detectors;
DROP TABLE old_detectors;
