//! The OpenAPI document, made from the table of endpoints and the field catalogue.

use std::sync::LazyLock;

use axum::response::Response;
use gpucensus_model::{ChangeKind, Field, Kind};
use utoipa::openapi::{
    ArrayBuilder, ComponentsBuilder, Content, HeaderBuilder, HttpMethod, Info, ObjectBuilder, OpenApiBuilder, PathItem,
    PathsBuilder, Ref, RefOr, Required, ResponseBuilder, Schema, Type,
    path::{Operation, OperationBuilder, ParameterBuilder, ParameterIn},
    schema::SchemaType,
    security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
};

use super::{
    api::{self, Endpoint, Gives},
    body,
    params::{Param, Shape},
    problem,
};

pub async fn serve() -> Response {
    static DOCUMENT: LazyLock<String> = LazyLock::new(document);
    body::respond(body::JSON, DOCUMENT.as_str())
}

fn document() -> String {
    let mut paths = PathsBuilder::new();
    let mut components = ComponentsBuilder::new()
        .security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)))
        .schema("Problem", object([("title", text()), ("status", of(Type::Integer)), ("detail", text())]));
    for endpoint in api::endpoints() {
        paths = paths.path(endpoint.path, PathItem::new(HttpMethod::Get, operation(&endpoint)));
        components = components.schema(<&str>::from(endpoint.gives), schema(endpoint.gives));
    }
    let document = OpenApiBuilder::new()
        .info(Info::new("gpucensus", env!("CARGO_PKG_VERSION")))
        .paths(paths)
        .components(Some(components.build()))
        .security(Some([SecurityRequirement::new("token", [""; 0])]));
    document.build().to_pretty_json().expect("the document has a JSON form")
}

fn operation(endpoint: &Endpoint) -> Operation {
    let item = Ref::from_schema_name(<&str>::from(endpoint.gives));
    let json: RefOr<Schema> =
        if endpoint.gives == Gives::Count { item.into() } else { ArrayBuilder::new().items(item).into() };
    let mut answer = ResponseBuilder::new().description("The answer").content(body::JSON, Content::new(Some(json)));
    for (format, media_type) in [("csv", "text/csv"), ("hostlist", "text/plain")] {
        if endpoint.params.iter().any(|it| matches!(it.shape, Shape::OneOf(choices) if choices.contains(&format))) {
            answer = answer.content(media_type, Content::new(Some(text())));
        }
    }
    let headers = [
        (body::TOTAL, "Rows before offset and limit", Type::Integer),
        (body::NOTE, "One sentence that the reader should know; the header can repeat", Type::String),
        (body::HOLDS, "Of can-run, targets and plan-driver: whether the answer is yes", Type::Boolean),
        (body::CONCLUSION, "That answer in one sentence", Type::String),
        (body::SIMULATED, "The fleet is made up", Type::Boolean),
        (body::STALE_SINCE, "The collector has not reached its database since then", Type::String),
    ];
    let counts = body::COUNTS.map(|(name, help, _)| (http::HeaderName::from_static(name), help, Type::Integer));
    for (name, help, kind) in headers.into_iter().chain(counts) {
        answer =
            answer.header(name.as_str(), HeaderBuilder::new().schema(Some(of(kind))).description(Some(help)).build());
    }
    let failure = ResponseBuilder::new()
        .description("Why there is no answer")
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))));
    OperationBuilder::new()
        .operation_id(Some(endpoint.path.trim_start_matches("/api/v1/").replace('/', "_")))
        .summary(Some(endpoint.summary))
        .parameters(Some(endpoint.params.iter().map(parameter)))
        .response("200", answer)
        .response("default", failure)
        .build()
}

fn parameter(param: &Param) -> ParameterBuilder {
    let schema = match param.shape {
        Shape::Text => text(),
        Shape::Count => of(Type::Integer).minimum(Some(0)),
        Shape::OneOf(choices) => text().enum_values(Some(choices.iter().copied())),
    };
    ParameterBuilder::new()
        .name(param.name)
        .parameter_in(ParameterIn::Query)
        .required(if param.required { Required::True } else { Required::False })
        .description(Some(param.help))
        .schema(Some(schema))
}

/// No property is required, since `columns` chooses them.
fn schema(gives: Gives) -> ObjectBuilder {
    let count = |help: &str| nullable(Type::Integer).description(Some(help));
    let maybe_text = || nullable(Type::String);
    let any = || ObjectBuilder::new().schema_type(SchemaType::AnyValue);
    let texts = || ArrayBuilder::new().items(text());
    match gives {
        Gives::Gpu => fields(Field::is_list),
        Gives::Count => object([("gpus", of(Type::Integer))]),
        Gives::Node => fields(|field| field.is_list() || field.scope().is_of_gpu())
            .description(Some("A GPU field holds the distinct values of the node's matching GPUs"))
            .property("gpus", count("Matching GPUs"))
            .property("not_ok", count("Matching GPUs whose state is not ok")),
        Gives::Group => fields(Field::is_list)
            .property("gpus", count("GPUs that are ok, unless the filter names `state`"))
            .property("not_ok", count("GPUs whose state is not ok"))
            .property("nodes", count("Nodes with a counted GPU"))
            .property("memory", count("Bytes in the counted GPUs; one GPU's, when grouping by `memory`"))
            .property("memory_total", count("Bytes in the counted GPUs, when grouping by `memory`"))
            .property("memory_shared", count("Bytes that are the host's memory too")),
        Gives::Change => object([
            ("time", text().description(Some("RFC 3339"))),
            ("kind", text().examples(ChangeKind::VARIANTS.iter().copied())),
            ("node", maybe_text()),
            ("uuid", maybe_text()),
            ("pci", maybe_text()),
            ("field", maybe_text()),
            ("before", any()),
            ("after", any()),
            ("serial", maybe_text()),
            ("serial_before", maybe_text().description(Some("Of the card that was replaced"))),
            ("actor", maybe_text().description(Some("The token that did it"))),
        ]),
        Gives::Finding => object([
            ("rule", text()),
            ("severity", text().enum_values(Some(["error", "warning", "info"]))),
            ("hostlist", text()),
            ("message", text()),
            ("advice", text()),
            ("waived", nullable(Type::Object)),
            ("since", nullable(Type::String)),
        ])
        .property("nodes", texts())
        .property("gpus", ArrayBuilder::new().items(card()))
        .property("evidence", texts()),
        Gives::Verdict => group(["verdict", "reason", "model", "cc", "driver"]),
        Gives::Build => group(["gencode", "cmake", "torch", "cuda_min", "cuda_max"]).property("targets", texts()),
        Gives::Step => group(["status", "module", "reason"]),
    }
}

fn card() -> ObjectBuilder {
    let [pci, uuid, serial] = ["pci", "uuid", "serial"].map(|name| (name, nullable(Type::String)));
    object([("node", text()), ("index", nullable(Type::Integer)), pci, uuid, serial])
}

/// A group of nodes, with these properties as text.
fn group<const N: usize>(names: [&str; N]) -> ObjectBuilder {
    let own = object(names.map(|name| (name, nullable(Type::String))));
    own.property("gpus", of(Type::Integer)).property("nodes", ArrayBuilder::new().items(text()))
}

fn fields(is_list: fn(&Field) -> bool) -> ObjectBuilder {
    Field::all().fold(of(Type::Object), |object, field| {
        let value = nullable(match field.kind() {
            Kind::Bool => Type::Boolean,
            Kind::Integer | Kind::Size => Type::Integer,
            Kind::NominalSize => Type::Number,
            _ => Type::String,
        });
        let help = Some(match field.unit() {
            "" => field.help().to_owned(),
            unit => format!("{} ({unit})", field.help()),
        });
        let list = ArrayBuilder::new().schema_type(SchemaType::from_iter([Type::Array, Type::Null]));
        match is_list(&field) {
            true => object.property(field.name(), list.items(value).description(help)),
            false => object.property(field.name(), value.description(help)),
        }
    })
}

fn object<const N: usize>(properties: [(&str, ObjectBuilder); N]) -> ObjectBuilder {
    properties.into_iter().fold(of(Type::Object), |object, (name, schema)| object.property(name, schema))
}

fn of(kind: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(kind)
}

fn text() -> ObjectBuilder {
    of(Type::String)
}

fn nullable(kind: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(SchemaType::from_iter([kind, Type::Null]))
}
