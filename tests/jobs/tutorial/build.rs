//! Joins the tutorial's Rust blocks into this package's source.

use std::path::Path;
use std::{env, fs, io};

const TUTORIAL: &str = "../../../docs/rust/tutorial.md";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={TUTORIAL}");
    let text = fs::read_to_string(TUTORIAL)?;
    let code: String = text.split("```").filter_map(|block| block.strip_prefix("rust\n")).collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join("tutorial.rs"), code)
}
