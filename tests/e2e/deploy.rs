//! Checks the files in `deploy/` with their own tools, which `tests/setup/deploy.sh` installs. None of this needs an engine.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use serde_json::Value;
use tidemill_config::Config;

use crate::support::{BINARY, Running, root};

pub const CHART: &str = "deploy/helm/tidemill";

/// `None` if it is not installed, and the test should then return. In CI that is a failure. It knows no cluster or engine.
pub fn tool(name: &str) -> Option<Command> {
    let Some(folder) = env::var_os("TIDEMILL_DEPLOY_BIN").map(PathBuf::from) else {
        assert!(env::var_os("CI").is_none(), "TIDEMILL_DEPLOY_BIN is not set. Source tests/setup/deploy.sh");
        // The harness would swallow eprintln.
        io::Write::write_all(&mut io::stderr(), b"skipping a test of deploy/: source tests/setup/deploy.sh\n").unwrap();
        return None;
    };
    let mut command = Command::new(Some(folder.join(name)).filter(|path| path.exists()).unwrap_or_else(|| name.into()));
    command.current_dir(root()).env("KUBECONFIG", "/dev/null").env("DOCKER_HOST", "unix:///dev/null");
    Some(command)
}

#[test]
fn the_chart_passes_its_linter_and_refuses_unsafe_values() {
    let Some(mut helm) = tool("helm") else { return };
    helm.args(["lint", "--strict", CHART, "--set", "security.tenantsSecret=tenants"]).succeeds();
    for (values, complaint) in [
        ("rest.serviceType=NodePort", "Set security.tenantsSecret"),
        ("security.tenantsSecret=tenants,highAvailability.enabled=true", "needs highAvailability.storageDir"),
    ] {
        tool("helm").unwrap().args(["template", "flights", CHART, "--set", values]).fails_with(&[complaint]);
    }
}

#[test]
fn the_compose_file_is_valid_and_sets_keys_that_exist() {
    let Some(mut compose) = tool("docker-compose") else { return };
    compose.args(["-f", "deploy/compose.yaml", "config", "--format", "json"]);
    compose.env_remove("TIDEMILL_SECRET").fails_with(&["openssl rand"]);
    let file: Value = serde_json::from_str(&compose.env("TIDEMILL_SECRET", "x").succeeds().stdout).unwrap();
    let manual = fs::read_to_string(root().join("docs/configuration.md")).unwrap();
    let known = Vec::from_iter(manual.split('`').map(tidemill_config::variable));
    for service in ["jobmanager", "taskmanager"].map(|name| &file["services"][name]) {
        assert_eq!(service["image"], concat!("tidemill:", env!("CARGO_PKG_VERSION")));
        for variable in service["environment"].as_object().unwrap().keys() {
            assert!(known.contains(variable), "{variable} sets no key");
        }
    }
}

#[test]
fn the_units_are_valid_and_so_is_their_configuration() {
    let Some(mut analyze) = tool("systemd-analyze") else { return };
    let (units, folder) = (root().join("deploy/systemd"), tempfile::tempdir().unwrap());
    analyze.args(["verify", "--man=no", "--recursive-errors=no"]);
    for name in ["tidemill-jobmanager.service", "tidemill-taskmanager.service"] {
        let unit = fs::read_to_string(units.join(name)).unwrap().replace("/opt/tidemill/bin/tidemill", BINARY);
        fs::write(folder.path().join(name), unit).unwrap();
        analyze.arg(folder.path().join(name));
    }
    let said = analyze.succeeds().stderr;
    assert!(!said.contains("tidemill-"), "{said}");
    assert!(Config::load(Some(&units.join("config.yaml")), &[]).unwrap().data_dir.is_some());
}

#[test]
fn the_chart_installs_this_release() {
    let chart = fs::read_to_string(root().join(CHART).join("Chart.yaml")).unwrap();
    assert!(chart.contains(concat!("appVersion: ", env!("CARGO_PKG_VERSION"), "\n")), "{chart}");
}
