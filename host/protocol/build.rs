//! Generates the gRPC service from the messages' Rust types, so that they are defined only once.

use tonic_build::manual::{Builder, Method, Service};

fn main() {
    let method = |name: &str, route: &str| Method::builder().name(name).route_name(route).server_streaming();
    let join = method("join", "Join")
        .client_streaming()
        .input_type("crate::ToJobManager")
        .output_type("crate::ToTaskManager")
        .codec_path("crate::rpc::codec::Codec");
    let fetch = method("fetch", "Fetch")
        .input_type("bytes::Bytes")
        .output_type("bytes::Bytes")
        .codec_path("crate::rpc::codec::Codec");
    let forward = method("forward", "Forward")
        .client_streaming()
        .input_type("bytes::Bytes")
        .output_type("bytes::Bytes")
        .codec_path("crate::rpc::codec::Codec");
    let service = Service::builder().name("JobManager").package("tidemill");
    let service = [join, fetch, forward].into_iter().fold(service, |service, method| service.method(method.build()));
    Builder::new().build_transport(false).compile(&[service.build()]);
    println!("cargo::rerun-if-changed=build.rs");
}
