//! Which locations a grant covers, going by their spelling alone. Storage sees to it that links lead no further.

use std::path::{Component, Path};

use crate::{Denied, Grants};

const S3: &str = "s3://";

impl Grants {
    /// `location` is a path, `file://PATH` or `s3://BUCKET/KEY`.
    pub fn check_location(&self, location: &str) -> Result<(), Denied> {
        match &self.paths {
            Some(granted) if location.starts_with(S3) => {
                let is_covered = granted.iter().any(|prefix| is_within(location, prefix));
                is_covered.then_some(()).ok_or_else(|| missing(location, granted))
            }
            _ => self.root_of(local(location)).map(drop),
        }
    }

    /// The granted folder through which a path is reached, or `None` if all are granted.
    ///
    /// Of nested folders it is the outermost, since whoever can write to that one could swap the others for links.
    pub fn root_of(&self, path: &Path) -> Result<Option<&Path>, Denied> {
        let Some(granted) = &self.paths else { return Ok(None) };
        let shown = path.display();
        if path.is_relative() {
            return Err(Denied(format!(
                "{shown} is a relative path, and a job on a cluster has no working folder. Give the absolute path"
            )));
        }
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(Denied(format!(
                "{shown} has .. in it, which a job on a cluster cannot use. Give the path without it"
            )));
        }
        let roots = granted.iter().map(|it| local(it)).filter(|root| root.is_absolute() && path.starts_with(root));
        let outermost = roots.min_by_key(|root| root.components().count());
        outermost.map(Some).ok_or_else(|| missing(&shown.to_string(), granted))
    }

    /// For standard input, named pipes and devices, which belong to whichever machine a task happens to run on.
    pub fn check_pipe(&self, name: &str) -> Result<(), Denied> {
        self.paths.is_none().then_some(()).ok_or_else(|| {
            Denied(format!(
                "{name} is not a regular file, and a job on a cluster cannot read standard input, a pipe or a device. \
                 Put the input in a file in a granted folder, or run the job without a cluster"
            ))
        })
    }
}

fn missing(location: &str, granted: &[String]) -> Denied {
    let has = if granted.is_empty() { "no folder at all".into() } else { format!("only {}", granted.join(", ")) };
    Denied(format!(
        "the job has not been granted {location}: it may use {has}. \
         Ask the cluster's admin to set sandbox.paths or, on a cluster with tenants, the tenant's paths"
    ))
}

fn local(location: &str) -> &Path {
    location.strip_prefix("file://").or_else(|| location.strip_prefix("file:")).unwrap_or(location).as_ref()
}

/// Whether `location` is `prefix` or lies below it, in whole parts: `s3://b/team` does not hold `s3://b/teams`.
pub fn is_within(location: &str, prefix: &str) -> bool {
    match (location.strip_prefix(S3), prefix.strip_prefix(S3)) {
        (Some(key), Some(prefix)) => {
            let rest = key.strip_prefix(prefix.trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) && key.split('/').all(|it| it != "..")
        }
        (None, None) => local(location).starts_with(local(prefix)),
        _ => false,
    }
}

/// Refuses what an admin may have meant for a grant, but that would grant nothing. The error completes "Give ...".
pub fn check_grantable(location: &str) -> Result<(), String> {
    let is_rooted = match location.strip_prefix(S3) {
        Some(rest) => rest.trim_end_matches('/').split('/').all(|part| !matches!(part, "" | ".")),
        None => local(location).is_absolute(),
    };
    let is_plain = location.split('/').all(|part| part != "..") && !location.contains(['*', '?']);
    (is_rooted && is_plain)
        .then_some(())
        .ok_or_else(|| "an absolute folder or s3://BUCKET/PREFIX, without .. or wildcards".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granting(paths: &[&str]) -> Grants {
        Grants { paths: Some(paths.iter().map(ToString::to_string).collect()), ..Grants::all() }
    }

    #[test]
    fn a_grant_covers_whole_parts_only() {
        let grants = granting(&["/data/a/", "s3://bucket/team/", "s3://whole"]);
        for covered in ["/data/a", "file:///data/a/x", "/data//a/./x", "s3://bucket/team", "s3://whole/x/y"] {
            grants.check_location(covered).unwrap();
        }
        let others = ["/data/ab", "/data", "/data/a/../b", "data/a", "s3://bucket/teams", "s3://bucket", "s3://wholes"];
        for other in others.into_iter().chain(["s3://bucket/team/../x", "s3://bucket/team*", "s3:/bucket/team", ""]) {
            assert!(grants.check_location(other).unwrap_err().0.contains(other), "{other}");
            Grants::all().check_location(other).unwrap();
        }
    }

    #[test]
    fn the_outermost_folder_is_the_root() {
        assert_eq!(granting(&["/a/b", "/a", "/a/b/c"]).root_of("/a/b/c/d".as_ref()).unwrap(), Some("/a".as_ref()));
    }

    #[test]
    fn what_would_grant_nothing_is_refused() {
        assert!(["/", "/a/", "file:///a", "s3://b", "s3://b/p/"].iter().all(|it| check_grantable(it).is_ok()));
        assert!(
            ["", "a", "~/a", "/a/..", "/a/*", "s3://", "s3:///p", "gs://b"]
                .iter()
                .all(|it| check_grantable(it).is_err())
        );
    }
}
