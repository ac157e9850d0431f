//! Tells a client whose token it holds.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Caller, Routes};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(whoami))
}

#[derive(Serialize, ToSchema)]
struct Whoami {
    /// Null on a cluster without tenants, where everybody is an admin.
    tenant: Option<String>,
    admin: bool,
}

/// The caller's tenant and role
#[utoipa::path(get, path = "/whoami", tag = "cluster", responses((status = OK, body = Whoami)))]
async fn whoami(caller: Caller) -> Json<Whoami> {
    Json(Whoami { tenant: caller.tenant(), admin: caller.is_admin() })
}
