-- Format 1. Blobs are files beside the database, named blobs/TENANT-ID/HASH.

CREATE TABLE tenants (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE keys (
    hash TEXT PRIMARY KEY, -- BLAKE3, of the key's text
    role TEXT NOT NULL,
    tenant INTEGER REFERENCES tenants ON DELETE CASCADE,
    label TEXT NOT NULL,
    created TEXT NOT NULL
) STRICT;

CREATE TABLE functions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    name TEXT NOT NULL,
    current INTEGER NOT NULL, -- The number of the version that serves
    latest INTEGER NOT NULL, -- The highest number ever given
    UNIQUE (tenant, name)
) STRICT;

CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    function INTEGER NOT NULL REFERENCES functions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    replaced INTEGER, -- The number of the version that served until then
    created TEXT NOT NULL,
    deployment TEXT NOT NULL, -- JSON
    UNIQUE (function, number)
) STRICT;

CREATE TABLE uses (
    version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE,
    blob TEXT NOT NULL,
    PRIMARY KEY (version, blob)
) STRICT, WITHOUT ROWID;
