//! What `#[tidemill::main]` expands to.

use std::fmt::Display;
use std::process::ExitCode;

use crate::Env;

pub type Main = fn(&Env, Vec<String>) -> Result<(), Refusal>;

/// Why `main` gave no plan.
pub enum Refusal {
    Help(String),
    Error(String),
}

impl Refusal {
    pub fn from_usage(text: String, is_error: bool) -> Self {
        match is_error {
            true => Self::Error(text.trim_start_matches("error: ").trim_end().to_owned()),
            false => Self::Help(text),
        }
    }
}

#[diagnostic::on_unimplemented(message = "a job's `main` returns `()` or `Result<(), E>`: end it with a `;`")]
pub trait Outcome {
    fn into_result(self) -> Result<(), Refusal>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), Refusal> {
        Ok(())
    }
}

impl<E: Display> Outcome for Result<(), E> {
    fn into_result(self) -> Result<(), Refusal> {
        self.map_err(|error| Refusal::Error(format!("{error:#}")))
    }
}

pub fn refuse_arguments(args: &[String]) -> Result<(), Refusal> {
    match args.first().map(String::as_str) {
        None => Ok(()),
        Some("-h" | "--help") => Err(Refusal::Help("This job takes no arguments.\n".into())),
        Some(first) => Err(Refusal::Error(format!("this job takes no arguments, but was given '{first}'"))),
    }
}

pub fn explain_native_run() -> ExitCode {
    eprintln!("This is a Tidemill job. Run it from its folder with: tidemill run .");
    ExitCode::FAILURE
}

#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ($main:expr) => {
        #[unsafe(no_mangle)]
        static __TIDEMILL_MAIN: $crate::__private::Main = $main;

        fn main() -> ::std::process::ExitCode {
            $crate::__private::explain_native_run()
        }
    };
}
