//! Errors as `application/problem+json` (RFC 9457).

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};

use crate::Error;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    /// The cause and the next step.
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into() }
    }

    pub fn no_such_path() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such path: /api/v1/openapi.json lists those of the API")
    }

    pub fn title(&self) -> &'static str {
        self.status.canonical_reason().unwrap_or("Error")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(text) => Self::new(StatusCode::BAD_REQUEST, text),
            Error::NotFound(text) => Self::new(StatusCode::NOT_FOUND, text),
            Error::Unauthenticated(text) => Self::new(StatusCode::UNAUTHORIZED, text),
            Error::Forbidden(text) => Self::new(StatusCode::FORBIDDEN, text),
            Error::Conflict(text) => Self::new(StatusCode::CONFLICT, text),
            Error::OverLimit(text) => Self::new(StatusCode::TOO_MANY_REQUESTS, text),
            Error::Damaged(text) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, text),
            Error::Unavailable(text) => Self::new(StatusCode::SERVICE_UNAVAILABLE, text),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = serde_json::json!({"title": self.title(), "status": self.status.as_u16(), "detail": self.detail});
        let mut response = super::body::respond(MEDIA_TYPE, format!("{body}\n"));
        *response.status_mut() = self.status;
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
