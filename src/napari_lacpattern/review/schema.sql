CREATE TABLE IF NOT EXISTS slides (
    fingerprint TEXT PRIMARY KEY,
    path TEXT NOT NULL,  -- Where it was last seen.
    mpp REAL,            -- Given by the user; it overrides the file's.
    model TEXT           -- ModelInfo of the model last run on it, as JSON.
);

-- Rows are never deleted, and only `status` ever changes. They apply in the order of `position`.
CREATE TABLE IF NOT EXISTS edits (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    slide TEXT NOT NULL REFERENCES slides,
    status TEXT NOT NULL,  -- done, undone or discarded
    time TEXT NOT NULL,
    author TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,  -- labels, tissue or model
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

CREATE TABLE IF NOT EXISTS sign_offs (
    case_id TEXT NOT NULL REFERENCES cases,
    version INTEGER NOT NULL,
    report TEXT NOT NULL,
    archive BLOB NOT NULL,  -- A zip file of the maps and pictures that were signed.
    PRIMARY KEY (case_id, version)
);
CREATE TRIGGER IF NOT EXISTS sign_offs_stay BEFORE UPDATE ON sign_offs
    BEGIN SELECT RAISE(ABORT, 'a sign-off cannot be changed'); END;

CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
