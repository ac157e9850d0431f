//! Flink spells some long flags with one dash, which clap would take for several short ones.

use std::ffi::OsString;

use clap::CommandFactory;

use crate::args::Cli;

const FLAGS: [(&str, &str); 4] =
    [("-sae", "--shutdown-on-attached-exit"), ("-detached", "--detached"), ("-type", "--type"), ("-full", "--full")];

/// Respells those among the arguments, but for the ones that are a job's.
pub fn respelled(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let (mut args, cli): (Vec<_>, _) = (args.collect(), Cli::command());
    let (mut command, mut named) = (&cli, 1);
    while let Some(inner) = args.get(named).and_then(|name| command.find_subcommand(name)) {
        (command, named) = (inner, named + 1);
    }
    let has_job = command.get_positionals().any(|arg| arg.is_trailing_var_arg_set());
    let mut rest = args.iter_mut().skip(named);
    while let Some(arg) = rest.next() {
        if let Some((_, long)) = FLAGS.iter().find(|(flag, _)| arg == flag) {
            *arg = long.into();
        }
        let word = arg.to_string_lossy();
        let mut options = command.get_arguments().filter(|option| option.get_action().takes_values());
        let takes_value = options.any(|option| {
            let mut longs = option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
            option.get_short().is_some_and(|short| word == format!("-{short}"))
                || longs.any(|long| word.strip_prefix("--") == Some(long))
        });
        if takes_value {
            rest.next();
        } else if word == "--" || has_job && !word.starts_with('-') {
            break;
        }
    }
    args
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_our_own_flags_are_respelled() {
        let respelled = |line: &str| super::respelled(line.split(' ').map(Into::into)).join(std::ffi::OsStr::new(" "));
        assert_eq!(respelled("t run -m h:1 -sae job -sae"), "t run -m h:1 --shutdown-on-attached-exit job -sae");
        assert_eq!(respelled("t yarn application -p 2 job -full"), "t yarn application -p 2 job -full");
        assert_eq!(
            respelled("t stop ID -p -full -type native -detached"),
            "t stop ID -p -full --type native --detached"
        );
    }
}
