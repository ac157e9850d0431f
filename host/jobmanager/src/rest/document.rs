//! The OpenAPI document.

use axum::Json;
use utoipa::PartialSchema;
use utoipa::openapi::path::{Parameter, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, RefOr, Required, ResponseBuilder};
use utoipa_axum::routes;

use super::refusal::Errors;
use super::{Caller, Routes};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(openapi))
}

/// This document
#[utoipa::path(get, path = "/openapi.json", tag = "cluster", responses((status = OK, body = Object)))]
async fn openapi(_: Caller) -> Json<OpenApi> {
    Json(document())
}

/// Adds what all routes have in common: the parameters in their paths, and their errors.
fn document() -> OpenApi {
    let mut document = super::routes().into_openapi().merge_from(super::front::probes().into_openapi());
    document.info = Info::new("Tidemill", "1");
    document.info.description =
        Some("Each route is also served under /v1. Times are milliseconds since 1970, or -1 if yet to come.".into());
    document.components.get_or_insert_default().schemas.insert("Errors".into(), Errors::schema());
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    // A cluster without tenants needs none.
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0]), SecurityRequirement::default()]);
    let errors = Content::new(Some(Ref::from_schema_name("Errors")));
    let refusal = ResponseBuilder::new().description("A refusal").content("application/json", errors).build();
    for (path, item) in &mut document.paths.paths {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<_> = names.map(|name| parameter(name).into()).collect();
        item.parameters = (!parameters.is_empty()).then_some(parameters);
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete] {
            let Some(operation) = operation else { continue };
            operation.responses.responses.insert("default".into(), RefOr::T(refusal.clone()));
        }
    }
    document
}

fn parameter(name: &str) -> Parameter {
    let parameter = Parameter::builder().name(name).parameter_in(ParameterIn::Path);
    parameter.required(Required::True).schema(Some(String::schema())).build()
}
