//! The command that resumes a run.

use tidemill_config::SECRETS;

use crate::args::RunArgs;

/// `same_state` is whether `location` still holds what this run began from, so that `-n` is needed again.
pub fn advice(RunArgs { cluster, job, .. }: &RunArgs, location: &str, same_state: bool) -> String {
    let program = std::env::args_os().next().map_or("tidemill".into(), |it| it.to_string_lossy().into_owned());
    let mut words = vec![program, "run".into(), "-s".into(), location.into()];
    words.extend(cluster.jobmanager.iter().flat_map(|it| ["-m".into(), it.clone()]));
    words.extend((job.allow_non_restored_state && same_state).then(|| "-n".into()));
    words.extend(job.parallelism.into_iter().flat_map(|it| ["-p".into(), it.to_string()]));
    words.extend(job.config.file.iter().flat_map(|it| ["--config".into(), it.display().to_string()]));
    let mut hidden = Vec::new();
    for definition in &job.config.definitions {
        match SECRETS.iter().copied().find(|key| definition.trim_start().starts_with(key)) {
            Some(key) => hidden.push(key),
            None => words.extend(["-D".into(), definition.clone()]),
        }
    }
    words.extend_from_slice(&job.job_and_args);
    let command = shlex::try_join(words.iter().map(String::as_str)).expect("no argument of a process holds a NUL");
    let secrets = if hidden.is_empty() { String::new() } else { format!(", with {} set again", hidden.join(" and ")) };
    format!("To resume{secrets}:\n  {command}")
}
