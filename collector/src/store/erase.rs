//! All that removes or rewrites stored rows: retention, deleting nodes, and mending the dates that a wrong clock gave.

use super::{
    Result, Session,
    read::{Head, is_among},
};
use crate::records::{NodeId, Position};

const VERSIONS_PRUNED_AT_ONCE: usize = 50_000;

/// The history before `$1`, but not the state that each node had then.
const PRUNE: [&str; 4] = [
    "DELETE FROM history WHERE at < $1",
    "DELETE FROM node_versions WHERE at < $1
       AND at < (SELECT max(at) FROM node_versions n WHERE n.node_id = node_versions.node_id AND n.at <= $1)",
    "DELETE FROM gpu_versions WHERE at < $1
       AND at < (SELECT gpus_at FROM node_versions n WHERE n.node_id = gpu_versions.node_id ORDER BY n.at LIMIT 1)",
    "DELETE FROM registers WHERE changed_at < $1 AND value IS NULL",
];

/// What no version uses any more. It reads whole tables.
const SWEEP: &str = "
    DELETE FROM gpu_specs WHERE id IN (SELECT id FROM gpu_specs EXCEPT SELECT spec_id FROM gpu_versions);
    DELETE FROM systems WHERE id IN (SELECT id FROM systems EXCEPT SELECT system_id FROM node_versions);
    DELETE FROM cards WHERE (uuid, node_id) IN (SELECT uuid, node_id FROM cards EXCEPT SELECT uuid, node_id FROM gpu_versions)";

/// What one commit removes.
#[derive(Default)]
pub struct Erasure {
    pub history_before: Option<Position>,
    pub nodes: Vec<NodeId>,
    pub unused_values: bool,
}

impl Session {
    /// `target`, or an earlier position if removing all before it would hold the ledger's lock for long.
    pub async fn next_prune(&mut self, target: Position) -> Result<Position> {
        let sql = format!(
            "SELECT at FROM node_versions WHERE at > (SELECT pruned_before FROM ledger) AND at < $1
             ORDER BY at LIMIT 1 OFFSET {VERSIONS_PRUNED_AT_ONCE}"
        );
        Ok(self.fetch(&sql, vec![target.into()], |row| row.get("at")).await?.pop().unwrap_or(target))
    }

    /// How many changes the history has of these nodes.
    pub async fn count_changes(&mut self, names: &[impl ToString + Sync]) -> Result<u64> {
        let sql =
            "SELECT count(*) AS n FROM history WHERE node_id IN (SELECT node_id FROM registrations WHERE name IN ({}))";
        Ok(self.fetch_among(sql, names, |row| row.get::<u64>("n")).await?.into_iter().sum())
    }

    pub(super) async fn erase(&mut self, erasure: Erasure) -> Result<()> {
        if let Some(position) = erasure.history_before {
            for sql in PRUNE {
                self.execute(sql, vec![position.into()]).await?;
            }
        }
        if !erasure.nodes.is_empty() {
            let theirs = is_among("node_id", erasure.nodes.iter().map(|id| id.0));
            self.run(&format!(
                "DELETE FROM gpu_versions WHERE at IN (SELECT gpus_at FROM node_versions WHERE {theirs})"
            ))
            .await?;
            for table in ["node_versions", "history", "cards", "heartbeats", "registrations"] {
                self.run(&format!("DELETE FROM {table} WHERE {theirs}")).await?;
            }
        }
        if erasure.unused_values {
            self.run(SWEEP).await?;
        }
        Ok(())
    }

    /// The position of the oldest change; 0 if there is none.
    pub async fn first_change(&mut self) -> Result<Position> {
        self.integer("SELECT coalesce(min(at), 0) AS n FROM history").await
    }

    /// Moves all that is dated after `now` into the past, in its order: to just after `head.sure_time`, or after the
    /// last change with a right date. Call it between `begin_writing` and `commit`.
    pub async fn redate(&mut self, head: Head, now: Position) -> Result<()> {
        let wrong =
            format!("SELECT at FROM node_versions WHERE at > {now} UNION SELECT at FROM history WHERE at > {now}");
        let count = self.integer(&format!("SELECT count(*) AS n FROM ({wrong}) wrong")).await?;
        let last_change =
            self.integer(&format!("SELECT coalesce(max(at), 0) AS n FROM history WHERE at <= {now}")).await?;
        let last_right = last_change.max(self.last_version_at(now).await?);
        let base = head.sure_time.min(now - count).max(last_right);
        let end = now.max(base + count);

        let mut script = format!(
            "CREATE TEMP TABLE redated (old BIGINT PRIMARY KEY, new BIGINT NOT NULL);
             INSERT INTO redated SELECT at, {base} + row_number() OVER (ORDER BY at) FROM ({wrong}) wrong;
             UPDATE tokens SET expires = expires - created + {base} WHERE created > {now};"
        );
        let positions = [
            ("history", "at"),
            ("node_versions", "gpus_at"),
            ("node_versions", "at"),
            ("gpu_versions", "at"),
            ("cards", "at"),
        ];
        for (table, column) in positions {
            script += &format!(
                "UPDATE {table} SET {column} = (SELECT new FROM redated WHERE old = {table}.{column})
                 WHERE at > {now} AND {column} > {now};"
            );
        }
        let times = [
            ("node_versions", &["last_seen"][..]),
            ("heartbeats", &["changed_at", "last_seen"]),
            ("tokens", &["changed_at", "created"]),
            ("registers", &["changed_at"]),
            ("registrations", &["changed_at", "enrolled", "contested", "dumped", "archived"]),
        ];
        for (table, columns) in times {
            for column in columns {
                script += &format!("UPDATE {table} SET {column} = {} WHERE {column} > {now};", base + count);
            }
        }
        self.run(&(script + "DROP TABLE redated")).await?;
        let (sure_time, pruned_before) = (head.sure_time.min(now), head.pruned_before.min(base));
        self.write_head(Head { position: end, era: head.era + 1, sure_time, pruned_before }).await
    }
}
