-- The present format. A change here needs a step in migrations.py.

CREATE TABLE IF NOT EXISTS slides (
    fingerprint TEXT PRIMARY KEY,  -- Its key; see slides.py.
    path TEXT NOT NULL,            -- Where it was last seen.
    mpp REAL,                      -- Given by the user; it overrides the file's.
    model TEXT,                    -- ModelInfo of the model last run on it, as JSON.
    tissue INTEGER NOT NULL DEFAULT 2,  -- The version of its tissue mask.
    identity TEXT,                 -- Of its pixels.
    same_as TEXT REFERENCES slides -- It turned out to be that slide, which now has its review.
);
CREATE UNIQUE INDEX IF NOT EXISTS slides_by_identity ON slides (identity);
CREATE INDEX IF NOT EXISTS slides_by_path ON slides (path);

-- Only `status` changes, or `slide` when two are found to be one. No row is deleted but a lesson
-- that followed by itself from the strokes. They apply in the order of `position`.
CREATE TABLE IF NOT EXISTS edits (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    slide TEXT NOT NULL REFERENCES slides,
    status TEXT NOT NULL,  -- done, undone or discarded; or named, with its status in reader_edits
    time TEXT NOT NULL,
    author TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,  -- Such as labels, tissue, model or pins.
    details TEXT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS edits_by_slide ON edits (slide, position, id, status);

CREATE TABLE IF NOT EXISTS cases (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    findings TEXT NOT NULL,
    changed REAL NOT NULL  -- Seconds since 1970.
);

CREATE TABLE IF NOT EXISTS case_slides (
    case_id TEXT NOT NULL REFERENCES cases,
    slide TEXT NOT NULL,  -- A fingerprint or, for a file that has never opened, its path.
    path TEXT NOT NULL,
    included INTEGER NOT NULL,
    PRIMARY KEY (case_id, slide)
);
CREATE INDEX IF NOT EXISTS case_slides_by_slide ON case_slides (slide);

CREATE TABLE IF NOT EXISTS sign_offs (
    case_id TEXT NOT NULL REFERENCES cases,
    version INTEGER NOT NULL,
    report TEXT NOT NULL,
    archive BLOB NOT NULL,  -- A zip file of the maps and pictures that were signed.
    PRIMARY KEY (case_id, version)
);
CREATE TRIGGER IF NOT EXISTS sign_offs_stay BEFORE UPDATE ON sign_offs
    BEGIN SELECT RAISE(ABORT, 'a sign-off cannot be changed'); END;

-- An item is an edit's id, or a sign-off's case and version.
CREATE TABLE IF NOT EXISTS checksums (item TEXT PRIMARY KEY, crc INTEGER NOT NULL);

CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- A check belongs to its slides, which are the sorted fingerprints joined by spaces.
CREATE TABLE IF NOT EXISTS spot_checks (
    id TEXT PRIMARY KEY,
    slides TEXT NOT NULL,
    reader TEXT NOT NULL,
    started REAL NOT NULL,  -- Seconds since 1970.
    plan TEXT NOT NULL      -- JSON: the map's classes as they stood, and the points drawn in them.
);
CREATE INDEX IF NOT EXISTS spot_checks_by_slides ON spot_checks (slides);

CREATE TABLE IF NOT EXISTS spot_answers (
    check_id TEXT NOT NULL REFERENCES spot_checks,
    point INTEGER NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (check_id, point)
);

-- Where a reader left a slide, and what of it they have had on screen.
CREATE TABLE IF NOT EXISTS visits (
    slide TEXT NOT NULL,
    reader TEXT NOT NULL,
    view TEXT NOT NULL,
    seen BLOB NOT NULL,
    PRIMARY KEY (slide, reader)
);

-- Counts the changes to a slide's edits, so that a history knows when it is out of date.
CREATE TABLE IF NOT EXISTS revisions (slide TEXT PRIMARY KEY, number INTEGER NOT NULL);

CREATE TABLE IF NOT EXISTS archived (case_id TEXT PRIMARY KEY REFERENCES cases);

-- `slides`, `edits`, `cases`, `case_slides` and `sign_offs` hold the work of the unnamed reader,
-- as in format 1. The tables below hold what differs for a named one. Their rows for the reader ''
-- are format 1's work as the migration found it, which a named reader inherits.

CREATE TABLE IF NOT EXISTS reads (
    case_id TEXT NOT NULL REFERENCES cases,
    reader TEXT NOT NULL,
    findings TEXT,
    inherits INTEGER NOT NULL DEFAULT 1,
    blind TEXT,   -- Until it is signed: to 'readers', or to the 'model' as well.
    state TEXT,   -- With `grade` and `changed`, as last known; for the reader '' too.
    grade INTEGER,
    changed REAL,
    PRIMARY KEY (case_id, reader)
);

CREATE TABLE IF NOT EXISTS reader_slides (
    slide TEXT NOT NULL REFERENCES slides,
    reader TEXT NOT NULL,
    mpp REAL,
    model TEXT,  -- NULL until there is one, and '' for none by choice.
    inherits INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (slide, reader)
);

CREATE TABLE IF NOT EXISTS reader_edits (
    id TEXT NOT NULL,
    reader TEXT NOT NULL,
    status TEXT NOT NULL,
    PRIMARY KEY (id, reader)
);

CREATE TABLE IF NOT EXISTS reader_inclusions (
    case_id TEXT NOT NULL,
    slide TEXT NOT NULL,
    reader TEXT NOT NULL,
    included INTEGER NOT NULL,
    PRIMARY KEY (case_id, slide, reader)
);

CREATE TABLE IF NOT EXISTS reader_sign_offs (
    case_id TEXT NOT NULL,
    version INTEGER NOT NULL,  -- That of `sign_offs`, which counts through all readers.
    reader TEXT NOT NULL,
    PRIMARY KEY (case_id, version)
);
