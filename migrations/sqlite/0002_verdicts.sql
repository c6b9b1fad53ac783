-- A collector of schema 1 may still be running while this is applied, so all that it reads keeps its meaning.

-- The card's state. `state` keeps to the names of schema 1, and has `unusable` where this has `faulty`.
-- NULL in rows that a collector of schema 1 wrote, until a newer one starts and adopts them.
ALTER TABLE gpu_versions ADD COLUMN verdict TEXT;
-- Where it is NULL, the spec may have it, as in schema 1.
ALTER TABLE gpu_versions ADD COLUMN vbios TEXT;
CREATE INDEX gpu_versions_to_adopt ON gpu_versions (at) WHERE verdict IS NULL;

-- Each node in which a card has been, and when it was first seen there.
CREATE TABLE cards (
    at      BIGINT NOT NULL,
    uuid    TEXT NOT NULL,
    node_id BIGINT NOT NULL,
    serial  TEXT NOT NULL, -- empty if it was unknown
    PRIMARY KEY (uuid, node_id, serial)
) WITHOUT ROWID;
CREATE INDEX cards_by_serial ON cards (serial);

-- The kind of a change. `kind` keeps to the names of schema 1, and has `field_changed` where this has a newer one.
ALTER TABLE history ADD COLUMN event TEXT;

-- Rises when rows are deleted or dated anew. A collector that sees it rise loads the inventory again.
ALTER TABLE ledger ADD COLUMN era BIGINT NOT NULL DEFAULT 0;
-- The time that has surely come. It follows the clock, but no faster than time really passes; 0 until it is first set.
ALTER TABLE ledger ADD COLUMN sure_time BIGINT NOT NULL DEFAULT 0;

-- The date of the newest dump that was imported, in the node's own time zone.
ALTER TABLE registrations ADD COLUMN dumped BIGINT;
-- Set for a retired node that collectors no longer keep in memory: a position from which on it has not changed.
ALTER TABLE registrations ADD COLUMN archived BIGINT;
UPDATE registrations SET archived = (
    SELECT CASE WHEN status = 'retired' THEN at END FROM node_versions v
    WHERE v.node_id = registrations.node_id ORDER BY at DESC LIMIT 1
);
DELETE FROM heartbeats WHERE node_id IN (SELECT node_id FROM registrations WHERE archived IS NOT NULL);
CREATE INDEX registrations_by_archiving ON registrations (archived);
CREATE INDEX registrations_archived_by_secret ON registrations (secret_hash) WHERE archived IS NOT NULL;

-- Small collections that every collector keeps in memory, such as the sessions that have ended.
CREATE TABLE registers (
    name       TEXT PRIMARY KEY, -- the register, a slash, and the key in it
    changed_at BIGINT NOT NULL,
    value      TEXT              -- JSON; NULL once it is removed
);
CREATE INDEX registers_by_change ON registers (changed_at);

CREATE INDEX registrations_by_name ON registrations (name);
CREATE INDEX history_by_node ON history (node_id, at);
CREATE INDEX history_of_moves ON history (value_before, at) WHERE kind = 'gpu_moved';

DROP VIEW nodes;
DROP VIEW gpus;
DROP VIEW changes;

CREATE VIEW nodes AS
SELECT v.name AS node, v.status AS node_status, strftime('%Y-%m-%dT%H:%M:%fZ', v.seen / 1e6, 'unixepoch') AS last_seen,
       (SELECT count(*) FROM gpu_versions g WHERE g.at = v.gpus_at AND coalesce(g.verdict, g.state) = 'ok') AS gpus,
       s.driver, s.cuda, s.kernel, s.os, s.cpu_arch, v.labels AS labels, v.problems AS problems
FROM present_versions v
JOIN systems s ON s.id = v.system_id;

CREATE VIEW gpus AS
SELECT v.name AS node, g.gpu_index AS "index", g.uuid, g.serial, g.pci, p.vendor, p.model, p.arch, p.cc, p.sm,
       p.memory, p.memory_usable, p.memory_nominal, p.sms, s.driver, s.cuda, coalesce(g.vbios, p.vbios) AS vbios, p.ecc, p.mig,
       coalesce(g.verdict, g.state) AS state,
       v.status AS node_status, strftime('%Y-%m-%dT%H:%M:%fZ', v.seen / 1e6, 'unixepoch') AS last_seen, v.labels AS labels
FROM present_versions v
JOIN systems s ON s.id = v.system_id
JOIN gpu_versions g ON g.at = v.gpus_at
JOIN gpu_specs p ON p.id = g.spec_id;

CREATE VIEW changes AS
SELECT strftime('%Y-%m-%dT%H:%M:%fZ', h.at / 1e6, 'unixepoch') AS time, coalesce(h.event, h.kind) AS kind,
       r.name AS node, h.uuid, h.pci, h.field,
       CASE WHEN h.value_before LIKE '"%' THEN json_extract(h.value_before, '$') ELSE h.value_before END AS before,
       CASE WHEN h.value_after LIKE '"%' THEN json_extract(h.value_after, '$') ELSE h.value_after END AS after, h.actor,
       (SELECT nullif(max(serial), '') FROM cards c WHERE c.uuid = h.uuid) AS serial
FROM history h
LEFT JOIN registrations r ON r.node_id = h.node_id;
