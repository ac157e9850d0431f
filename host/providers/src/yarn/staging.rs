//! The folder from which YARN's nodes fetch a cluster's files: in HDFS, or on a file system that they share.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use md5::{Digest, Md5};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Client, Method, Response, StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidemill_config::YarnOptions;
use tokio::task::spawn_blocking;

use super::http;
use super::launch::{BINARY, RESERVED};
use crate::random_secret;

const KEY: &str = "yarn.staging-directory";
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// A file that YARN puts in a container's working folder. It refuses one whose time has changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Staged {
    pub name: String,
    pub url: String,
    pub size: u64,
    pub modified_millis: u64,
}

#[derive(Clone)]
pub struct Staging {
    /// The cluster's own.
    folder: Url,
    client: Client,
    user: String,
}

impl Staging {
    pub fn new(options: &YarnOptions, user: &str, cluster: &str) -> Result<Self> {
        let wanted = "webhdfs://HOST:PORT/PATH, or the absolute path of a folder that all nodes have";
        let given = options.staging.as_ref().with_context(|| format!("set {KEY} to {wanted}"))?;
        let url = Url::from_directory_path(given).ok().or_else(|| Url::parse(given).ok());
        let url = url.filter(|url| match url.scheme() {
            "file" => url.to_file_path().is_ok(),
            "webhdfs" | "swebhdfs" => url.port().is_some(),
            _ => false,
        });
        let url = url.with_context(|| format!("{KEY} cannot be {given:?}. Give it {wanted}"))?;
        let client = http::client(url.scheme() == "swebhdfs")?;
        Ok(Self { folder: beneath(&url, &format!("tidemill-{user}-{cluster}")), client, user: user.to_owned() })
    }

    /// What every container needs: this binary, its libraries and `yarn.ship-files`.
    pub async fn ship(&self, files: &[PathBuf]) -> Result<Vec<Staged>> {
        let mut sources = vec![(BINARY.to_owned(), PathBuf::from("/proc/self/exe"))];
        for path in bundled_libraries().iter().chain(files) {
            // YARN writes the name into a shell script as it is.
            let name = path.file_name().and_then(|it| it.to_str()).filter(|it| http::is_plain(it));
            let name = name.with_context(|| {
                format!("cannot ship {}. Name it with letters, digits, dots, dashes and underscores", path.display())
            })?;
            let is_taken = RESERVED.contains(&name) || sources.iter().any(|(taken, _)| taken == name);
            ensure!(!is_taken, "cannot ship {}, since a container has another {name}. Rename it", path.display());
            ensure!(path.is_file(), "cannot ship {} (yarn.ship-files), since it is not a file", path.display());
            sources.push((name.to_owned(), path.clone()));
        }
        let mut staged = Vec::new();
        for (name, path) in sources {
            staged.push(self.put(name, path).await?);
        }
        Ok(staged)
    }

    /// It is stored under a hash of its bytes, so it never replaces a file that another JobManager has named to YARN.
    pub async fn put(&self, name: String, source: PathBuf) -> Result<Staged> {
        let path = source.clone();
        let read = spawn_blocking(move || fs::read(path).map(|bytes| (md5_hex(&bytes), bytes))).await?;
        let (hash, bytes) = read.with_context(|| format!("cannot read {}", source.display()))?;
        let (url, size) = (beneath(&self.folder, &hash), bytes.len() as u64);
        let draft = beneath(&self.folder, &format!("draft-{}", random_secret()?));
        let stored = match (local(&draft), local(&url)) {
            (Some(draft), Some(target)) => spawn_blocking(move || copy(&source, &draft, &target)).await?,
            _ => self.upload(bytes, &draft, &url).await,
        };
        let modified_millis = stored.with_context(|| format!("cannot put {name} in {} ({KEY})", self.folder))?;
        Ok(Staged { name, url: url.into(), size, modified_millis })
    }

    pub async fn remove(&self) -> Result<()> {
        let removed = match local(&self.folder) {
            Some(folder) => match tokio::fs::remove_dir_all(folder).await {
                Err(error) if error.kind() != NotFound => Err(error.into()),
                _ => Ok(()),
            },
            None => self.change(Method::DELETE, &self.folder, &[("op", "DELETE"), ("recursive", "true")]).await,
        };
        removed.with_context(|| format!("cannot remove {}", self.folder))
    }

    /// Returns the file's time.
    async fn upload(&self, bytes: Vec<u8>, draft: &Url, target: &Url) -> Result<u64> {
        if let Some(modified) = self.modified(target).await? {
            return Ok(modified);
        }
        self.change(Method::PUT, &self.folder, &[("op", "MKDIRS"), ("permission", "700")]).await?;
        let response = self.ask(Method::PUT, draft, &[("op", "CREATE")]).await?;
        let Some(data_node) = response.headers().get(LOCATION) else { return Err(http::refusal(response).await) };
        let request = self.client.put(data_node.to_str()?).header(CONTENT_TYPE, "application/octet-stream");
        accepted(request.body(bytes).timeout(UPLOAD_TIMEOUT).send().await?).await?;
        // It replaces nothing, so of two who race, one leaves its draft until the folder is removed.
        let (folder, name) = (decoded_path(&self.folder), target.path().rsplit('/').next().unwrap_or_default());
        self.change(Method::PUT, draft, &[("op", "RENAME"), ("destination", &format!("{folder}/{name}"))]).await?;
        self.modified(target).await?.context("it is not there after it was written")
    }

    async fn modified(&self, file: &Url) -> Result<Option<u64>> {
        let response = self.ask(Method::GET, file, &[("op", "GETFILESTATUS")]).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let answer: Value = accepted(response).await?.json().await?;
        answer["FileStatus"]["modificationTime"].as_u64().map(Some).context("it does not answer as WebHDFS does")
    }

    async fn change(&self, method: Method, file: &Url, query: &[(&str, &str)]) -> Result<()> {
        accepted(self.ask(method, file, query).await?).await.map(drop)
    }

    async fn ask(&self, method: Method, file: &Url, query: &[(&str, &str)]) -> Result<Response> {
        let scheme = if file.scheme() == "swebhdfs" { "https" } else { "http" };
        let request = self.client.request(method, format!("{scheme}://{}/webhdfs/v1{}", file.authority(), file.path()));
        let sent = request.query(&[("user.name", &self.user)]).query(query).send().await;
        sent.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))
    }
}

async fn accepted(response: Response) -> Result<Response> {
    if response.status().is_success() { Ok(response) } else { Err(http::refusal(response).await) }
}

/// Returns the file's time, which is a whole second since some versions of Java see no more of it.
fn copy(source: &Path, draft: &Path, target: &Path) -> Result<u64> {
    if !target.exists() {
        draft.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::copy(source, draft)?;
        let now = Duration::from_secs(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());
        fs::File::open(draft)?.set_modified(UNIX_EPOCH + now)?;
        fs::rename(draft, target)?;
    }
    Ok(target.metadata()?.modified()?.duration_since(UNIX_EPOCH)?.as_millis().try_into()?)
}

/// Those that this process has loaded from the `lib` folder of a release archive.
fn bundled_libraries() -> Vec<PathBuf> {
    let folder = env::current_exe().ok().and_then(|binary| Some(binary.parent()?.parent()?.join("lib")));
    // The system's own libraries are no part of a release.
    let Some(folder) = folder.filter(|it| !it.join("libc.so.6").exists()) else { return Vec::new() };
    let mapped = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let is_loaded =
        |path: &PathBuf| path.canonicalize().is_ok_and(|it| mapped.contains(&format!(" {}\n", it.display())));
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_loaded).collect()
}

fn beneath(folder: &Url, name: &str) -> Url {
    let mut url = folder.clone();
    url.set_path(&format!("{}/{name}", folder.path().trim_end_matches('/')));
    url
}

fn local(url: &Url) -> Option<PathBuf> {
    url.to_file_path().ok().filter(|_| url.scheme() == "file")
}

fn decoded_path(url: &Url) -> String {
    let path = Url::parse(&format!("file://{}", url.path())).ok().and_then(|it| it.to_file_path().ok());
    path.unwrap_or_default().to_string_lossy().into_owned()
}

pub fn md5_hex(bytes: &[u8]) -> String {
    Md5::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
