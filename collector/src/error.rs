//! Why a request was not served. Each transport maps the variant to its own status, and shows the text as it is, so
//! the text names the cause and the next step.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The credential is absent, unknown, expired or revoked.
    #[error("{0}")]
    Unauthenticated(String),
    /// The credential is good, but not for this.
    #[error("{0}")]
    Forbidden(String),
    /// A name or an identity is taken.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    OverLimit(String),
    /// The database is down or the collector is stopping: trying again can help.
    #[error("{0}")]
    Unavailable(String),
    /// A stored row cannot be read: trying again cannot help.
    #[error("{0}")]
    Damaged(String),
}

impl Error {
    pub(crate) fn node_was_reset() -> Self {
        Self::Unauthenticated("the collector no longer knows this node's secret: enrol again with a join token".into())
    }

    pub(crate) fn superseded(node: &str) -> Self {
        Self::Conflict(format!("another process has reported as {node} since this one connected"))
    }

    pub(crate) fn cannot_write() -> Self {
        Self::Unavailable("the collector cannot write to its database just now: see its log, and try again".into())
    }

    pub(crate) fn stopping() -> Self {
        Self::Unavailable("the collector is stopping: try again".into())
    }

    /// The cause goes to the log alone, since it can name hosts and files.
    pub(crate) fn database(cause: anyhow::Error) -> Self {
        tracing::warn!(error = format!("{cause:#}"), "cannot read the history");
        if let Some(row) = cause.downcast_ref::<crate::store::Unreadable>() {
            return Self::Damaged(format!("the database works, but {row}: mend that row, or restore a backup"));
        }
        Self::Unavailable("the collector cannot read its database just now: see its log, and try again".into())
    }
}

impl From<gpucensus_model::limits::Refused> for Error {
    fn from(refused: gpucensus_model::limits::Refused) -> Self {
        Self::Invalid(refused.0)
    }
}

impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(text) => Self::invalid_argument(text),
            Error::NotFound(text) => Self::not_found(text),
            Error::Unauthenticated(text) => Self::unauthenticated(text),
            Error::Forbidden(text) => Self::permission_denied(text),
            Error::Conflict(text) => Self::already_exists(text),
            Error::OverLimit(text) => Self::resource_exhausted(text),
            Error::Unavailable(text) => Self::unavailable(text),
            Error::Damaged(text) => Self::data_loss(text),
        }
    }
}
