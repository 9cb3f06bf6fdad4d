-- A dump of state.db in format 1. Its key is `the-key-of-the-fixture`.
PRAGMA user_version = 1;
CREATE TABLE tenants (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, settings TEXT NOT NULL) STRICT;
CREATE TABLE keys (hash TEXT PRIMARY KEY, role TEXT NOT NULL, tenant INTEGER REFERENCES tenants ON DELETE CASCADE, label TEXT NOT NULL, created TEXT NOT NULL) STRICT;
CREATE TABLE functions (id INTEGER PRIMARY KEY AUTOINCREMENT, tenant INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE, name TEXT NOT NULL, current INTEGER NOT NULL, latest INTEGER NOT NULL, UNIQUE (tenant, name)) STRICT;
CREATE TABLE versions (id INTEGER PRIMARY KEY AUTOINCREMENT, function INTEGER NOT NULL REFERENCES functions ON DELETE CASCADE, number INTEGER NOT NULL, replaced INTEGER, created TEXT NOT NULL, deployment TEXT NOT NULL, UNIQUE (function, number)) STRICT;
CREATE TABLE uses (version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE, blob TEXT NOT NULL, PRIMARY KEY (version, blob)) STRICT, WITHOUT ROWID;
INSERT INTO tenants VALUES (1, 'acme', '{"weight":3,"isolation":"shared","outbound":["example.com"],"limits":{"gpu-memory":"2MiB"}}');
INSERT INTO keys VALUES ('1386d5dd698e9813c288aa8c4a4e0ddc5b1f6cfd879240f54979415d15fab590', 'deploy', 1, 'laptop', '2026-01-01T00:00:00Z');
INSERT INTO functions VALUES (1, 1, 'f', 1, 2);
INSERT INTO versions VALUES (1, 1, 1, NULL, '2026-01-01T00:00:01Z', '{"component":"87fcf400fc35e82a2a4bec75f8b27a377ab7ac140c3fc020481e439bb960d648","files":{"model/weights.txt":"3edc5c4a5df8c79ef4f8dbdc373cd21ca041ccf39fe5693250d004092094dc4a"},"env":{"N":"1"},"secrets":{"TOKEN":"not a real one"},"public":false}');
INSERT INTO versions VALUES (2, 1, 2, 1, '2026-01-01T00:00:02Z', '{"component":"87fcf400fc35e82a2a4bec75f8b27a377ab7ac140c3fc020481e439bb960d648","files":{},"env":{},"secrets":{},"public":true}');
INSERT INTO uses VALUES (1, '87fcf400fc35e82a2a4bec75f8b27a377ab7ac140c3fc020481e439bb960d648');
INSERT INTO uses VALUES (1, '3edc5c4a5df8c79ef4f8dbdc373cd21ca041ccf39fe5693250d004092094dc4a');
INSERT INTO uses VALUES (2, '87fcf400fc35e82a2a4bec75f8b27a377ab7ac140c3fc020481e439bb960d648');
