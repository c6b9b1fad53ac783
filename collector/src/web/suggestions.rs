//! What the filter box offers: the fields, or the commonest values of one.

use std::sync::Arc;

use axum::{extract::State, response::Response};
use gpucensus_model::{Field, Filter, Value, attributes, catalogue::Scope, filter::condition};
use http::Uri;
use serde_json::json;

use super::parts;
use crate::{
    Error, Service,
    http::{
        JSON, Problem,
        params::{Param, Params},
        respond,
    },
    query::{self, Listing, Query},
};

const FIELD: Param = Param::text("field", "The field whose values to list");
const MAX_VALUES: usize = 200;
const MAX_LABELS: usize = 200;

/// An array of `[text to insert, help]`.
pub async fn serve(State(service): State<Arc<Service>>, uri: Uri) -> Result<Response, Problem> {
    let offers = match Params::parse(uri.query(), &[FIELD])?.read(&FIELD, str::parse::<Field>) {
        Ok(Some(field)) => values(&service, &field).await?,
        Ok(None) => {
            let snapshot = service.snapshot(None).await?;
            let fields = Field::all().chain(query::labels(&snapshot).take(MAX_LABELS));
            let fields = fields.chain(attributes::known().map(|(number, _)| Field::Attribute(number)));
            fields.map(|field| [field.to_string(), field.help().into()]).collect()
        }
        // People pause in the middle of a word.
        Err(_) => Vec::new(),
    };
    Ok(respond(JSON, json!(offers).to_string()))
}

async fn values(service: &Service, field: &Field) -> Result<Vec<[String; 2]>, Error> {
    if !field.choices().is_empty() || field.is_list() || field.scope() == Scope::Card {
        return Ok(field.choices().iter().map(|&choice| [choice.into(), String::new()]).collect());
    }
    let query = Query {
        listing: Listing::Summary { by: vec![field.to_string()], total: false },
        filter: Filter::every_state(),
        sort: vec!["-gpus".into()],
        limit: Some(MAX_VALUES),
        ..Query::default()
    };
    let offer = |row: Vec<Value<'_>>| {
        let literal = condition(field, &row[0]).split_once(" = ")?.1.to_owned();
        Some([literal, parts::counted(parts::amount(&row[1]), "GPU")])
    };
    Ok(service.answer(query, None).await?.rows().filter_map(offer).collect())
}
