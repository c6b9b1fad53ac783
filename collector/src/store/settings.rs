//! The few values that belong to the whole inventory, outside the ledger.

use anyhow::Context;

use super::{Result, Store, tables};

impl Store {
    pub async fn read_setting(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT value FROM settings WHERE name = $1";
        Ok(self.session().await?.fetch(sql, vec![name.into()], |row| row.get("value")).await?.pop())
    }

    /// Its value, which becomes `first` if it has none yet. Collectors that start together get the same one.
    pub async fn setting(&self, name: &str, first: &str) -> Result<String> {
        let sql = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.session().await?.execute(sql, vec![name.into(), first.into()]).await?;
        self.read_setting(name).await?.context("a setting has vanished")
    }

    pub async fn replace_setting(&self, name: &str, value: &str) -> Result<()> {
        self.session().await?.insert(&tables::SETTINGS, vec![name.into(), value.into()]).await
    }
}
