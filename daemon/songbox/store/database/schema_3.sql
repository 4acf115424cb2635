-- Version 3, on top of schema_2.sql.
ALTER TABLE syllables ADD COLUMN wrong_bird INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bouts ADD COLUMN wrong_bird INTEGER NOT NULL DEFAULT 0;
ALTER TABLE statuses ADD COLUMN wrong_bird_since_time REAL;

ALTER TABLE triggers ADD COLUMN wrong_bird INTEGER NOT NULL DEFAULT 0;
ALTER TABLE triggers ADD COLUMN pitch_window_ms TEXT;
ALTER TABLE triggers ADD COLUMN pitch_range_hz TEXT;
ALTER TABLE triggers ADD COLUMN settings TEXT;

ALTER TABLE escapes ADD COLUMN wrong_bird INTEGER NOT NULL DEFAULT 0;
ALTER TABLE escapes ADD COLUMN pitch_window_ms TEXT;
ALTER TABLE escapes ADD COLUMN pitch_range_hz TEXT;
ALTER TABLE escapes ADD COLUMN settings TEXT;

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
