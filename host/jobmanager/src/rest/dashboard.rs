//! Serves the dashboard's files. They are the same for everybody and hold the sign-in page, so they need no token.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

/// Only its own files and its own API, in no frame, and no text is ever parsed as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

struct File {
    path: &'static str,
    kind: &'static str,
    bytes: &'static [u8],
    /// Its hash, so that a browser keeps it until the binary has another.
    tag: LazyLock<String>,
}

macro_rules! embedded {
    ($path:literal, $name:literal, $kind:literal) => {{
        static BYTES: &[u8] = include_bytes!(concat!("../../../../dashboard/dist/", $name));
        let tag: fn() -> String = || format!("\"{}\"", blake3::hash(BYTES).to_hex());
        File { path: $path, kind: $kind, bytes: BYTES, tag: LazyLock::new(tag) }
    }};
}

static FILES: [File; 5] = [
    embedded!("/", "index.html", "text/html; charset=utf-8"),
    embedded!("/assets/dashboard.js", "dashboard.js", "text/javascript; charset=utf-8"),
    embedded!("/assets/dashboard.css", "dashboard.css", "text/css; charset=utf-8"),
    embedded!("/assets/icon.svg", "icon.svg", "image/svg+xml"),
    embedded!("/assets/licenses.txt", "licenses.txt", "text/plain; charset=utf-8"),
];

pub fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, file| {
        router.route(file.path, get(move |headers: HeaderMap| async move { serve(file, &headers) }))
    })
}

fn serve(file: &'static File, request: &HeaderMap) -> Response {
    let headers = [
        (CONTENT_TYPE, file.kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
        (ETAG, file.tag.as_str()),
    ];
    if request.get(IF_NONE_MATCH).is_some_and(|known| known == file.tag.as_str()) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, file.bytes).into_response()
    }
}
