-- What format 2 adds to format 1. The secrets in `versions.deployment` may now be sealed.

-- The id of the key that seals new secrets, once one has been chosen.
CREATE TABLE sealing (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    key TEXT NOT NULL
) STRICT;

-- It has a row while the database's files may hold a secret that is not sealed.
CREATE TABLE residue (
    one INTEGER PRIMARY KEY CHECK (one = 1)
) STRICT;
