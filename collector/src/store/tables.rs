//! The tables' columns, in the order in which `write` gives them. `migrations/` describes them.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Integer,
    Text,
}

/// What an insert does when the first column's value is already there.
#[derive(Clone, Copy)]
enum Existing {
    Impossible,
    Keep,
    Replace,
}

pub struct Table {
    pub name: &'static str,
    pub columns: &'static [(&'static str, Type)],
    existing: Existing,
}

impl Table {
    pub fn names(&self) -> String {
        self.columns.iter().map(|column| column.0).collect::<Vec<_>>().join(", ")
    }

    pub fn select(&self, rest: &str) -> String {
        format!("SELECT {} FROM {} {rest}", self.names(), self.name)
    }

    pub fn insert(&self, rows: &str) -> String {
        let conflict = match self.existing {
            Existing::Impossible => String::new(),
            Existing::Keep => "ON CONFLICT DO NOTHING".to_owned(),
            Existing::Replace => {
                let set: Vec<_> =
                    self.columns[1..].iter().map(|(name, _)| format!("{name} = excluded.{name}")).collect();
                format!("ON CONFLICT ({}) DO UPDATE SET {}", self.columns[0].0, set.join(", "))
            }
        };
        format!("INSERT INTO {} ({}) {rows} {conflict}", self.name, self.names())
    }
}

macro_rules! tables {
    ($($constant:ident $name:ident $existing:ident ($($column:ident $kind:ident),+))+) => {
        $(pub static $constant: Table = Table {
            name: stringify!($name),
            columns: &[$((stringify!($column), Type::$kind)),+],
            existing: Existing::$existing,
        };)+

        /// All but `ledger`, whose one row every database has.
        pub static ALL: &[&Table] = &[$(&$constant),+];
    };
}

tables! {
    SETTINGS settings Replace (name Text, value Text)
    TOKENS tokens Replace (
        name Text, changed_at Integer, role Text, secret_hash Text, created Integer, expires Integer, uses Integer,
        max_uses Integer, labels Text, ephemeral Integer, revoked Integer
    )
    REGISTRATIONS registrations Replace (
        node_id Integer, changed_at Integer, name Text, secret_hash Text, enrolled Integer, machine_id Text,
        token_labels Text, operator_labels Text, ephemeral Integer, contested Integer, dumped Integer, archived Integer
    )
    REGISTERS registers Replace (name Text, changed_at Integer, value Text)
    HEARTBEATS heartbeats Replace (node_id Integer, changed_at Integer, last_seen Integer)
    SYSTEMS systems Keep (id Integer, driver Text, cuda Text, kernel Text, os Text, cpu_arch Text, properties Text)
    GPU_SPECS gpu_specs Keep (
        id Integer, vendor Text, model Text, arch Text, cc Text, sm Integer, memory Integer, memory_usable Integer,
        memory_nominal Integer, sms Integer, vbios Text, ecc Integer, mig Integer, properties Text
    )
    NODE_VERSIONS node_versions Impossible (
        at Integer, node_id Integer, status Text, last_seen Integer, system_id Integer, gpus_at Integer, labels Text,
        reported_labels Text, problems Text, unread Text, report_run Integer, report_number Integer,
        report_digest Integer
    )
    GPU_VERSIONS gpu_versions Impossible (
        at Integer, position Integer, node_id Integer, spec_id Integer, state Text, gpu_index Integer, uuid Text,
        serial Text, pci Text, minor Integer, numa_node Integer, peers Integer, duplicate Integer,
        card_attributes Text, mig_devices Text, verdict Text, vbios Text
    )
    CARDS cards Keep (at Integer, uuid Text, node_id Integer, serial Text)
    HISTORY history Impossible (
        at Integer, kind Text, node_id Integer, uuid Text, pci Text, field Text, value_before Text, value_after Text,
        actor Text, event Text
    )
}
