use std::fs;
use std::os::unix::fs::PermissionsExt;

use tidemill_grants::Connection;

use super::*;

fn add(path: &std::path::Path, name: &str) -> String {
    let (token, text) = Token::new(None).unwrap();
    let tenant = Tenant { tokens: vec![token], ..Tenant::default() };
    edit(path, |all| Ok(all.tenants.insert(name.into(), tenant))).unwrap();
    text
}

#[test]
fn the_manuals_example_is_read_as_typed() {
    let manual = include_str!("../../../docs/tenants.md");
    let tenants = file::parse(manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap()).unwrap();
    let tenant = &tenants.tenants["flights"];
    assert_eq!(tenant.quotas.checkpoint_storage.as_ref().unwrap().bytes, 20 << 30);
    let Connection::Kafka { properties, .. } = &tenant.grants().connections["events"] else { panic!() };
    assert_eq!(properties["linger.ms"], "20");
    assert!(file::parse(&yaml_serde::to_string(&tenants).unwrap()).unwrap() == tenants);
}

#[test]
fn mistakes_are_named_and_secrets_are_not() {
    for (tenants, expected) in [
        ("a: {}\n  a: {}", "duplicate"),
        ("A: {}", "cannot be the name of a tenant"),
        ("../a: {}", "cannot be the name of a tenant"),
        ("a: {path: [/x]}", "unknown field `path`"),
        ("a: {paths: [data]}", "absolute folder"),
        ("a: {http-hosts: ['https://me:hunter2@x/']}", "HOST:PORT"),
        ("a: {quotas: {package-storage: lots}}", "such as 512mb"),
        ("a: {quotas: {slots: -1}}", "tenants.a.quotas.slots"),
        ("a: {tokens: [hunter2]}", "tenants.a.tokens[0]"),
        ("a: {tokens: [{id: x, hash: hunter2}]}", "64 hex digits"),
        ("a: {connections: {db: 'postgres://me:hunter2@x'}}", "tenants.a.connections.db"),
        ("a: {connections: {db: {type: kafka, properties: {sasl.password: hunter2}}}}", "bootstrap.servers"),
    ] {
        let error = format!("{:#}", file::parse(&format!("version: 1\ntenants:\n  {tenants}\n")).err().expect(tenants));
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
    assert!(file::parse("version: 2\nnew: 1").err().unwrap().to_string().contains("has version 2"));
    assert!(file::parse("version: 1\n").is_err() && file::parse("").is_err());
    assert!(file::parse("version: 1\ntenants:\n  a:\n").unwrap().tenants["a"] == Tenant::default());
}

#[test]
fn edits_at_once_all_land_in_a_private_file_without_tokens() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("tenants.yaml");
    fs::write(path, "# Ours\n\nversion: 1\ntenants:\n").unwrap();
    let tokens: Vec<_> = std::thread::scope(|scope| {
        let editors: Vec<_> = (0..8).map(|it| scope.spawn(move || add(path, &it.to_string()))).collect();
        editors.into_iter().map(|editor| editor.join().unwrap()).collect()
    });
    let (tenants, text) = (read(path).unwrap(), fs::read_to_string(path).unwrap());
    for (name, token) in tokens.iter().enumerate() {
        assert_eq!(tenants.authenticate(token).unwrap().0, name.to_string());
        assert!(
            tenants.authenticate(&token[..token.len() - 1]).is_none() && !text.contains(&token[token.len() - 16..])
        );
    }
    assert!(text.starts_with("# Ours\n\nversion: 1\n"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn the_last_good_contents_outlast_a_broken_edit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tenants.yaml");
    let first = add(&path, "a");
    let live = LiveTenants::open(&path).unwrap();
    let second = add(&path, "b");
    assert!(live.current().authenticate(&second).is_some() && live.settled().is_none());
    fs::write(&path, "version: 1\ntenants: [").unwrap();
    assert!(live.current().authenticate(&first).is_some());
    assert!(edit(&path, |_| Ok(())).is_err());
    fs::write(&path, "version: 1\ntenants: {}").unwrap();
    assert!(live.current().authenticate(&first).is_none());
}
