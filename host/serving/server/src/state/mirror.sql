-- What a state gains when it becomes a node's mirror of a cluster.

CREATE TABLE IF NOT EXISTS cluster (
    id TEXT NOT NULL,
    node TEXT NOT NULL, -- The node's name, unless it is given another
    revision INTEGER NOT NULL, -- Of the last change that the mirror has
    trail TEXT NOT NULL, -- The ids of that change and of those just before it
    contact INTEGER NOT NULL -- When it was last known to be up to date, in milliseconds since 1970
) STRICT;

-- All the cluster's, whether or not this node has their bytes.
CREATE TABLE IF NOT EXISTS blobs (
    tenant INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    hash TEXT NOT NULL,
    stored TEXT NOT NULL, -- JSON
    PRIMARY KEY (tenant, hash)
) STRICT, WITHOUT ROWID;
