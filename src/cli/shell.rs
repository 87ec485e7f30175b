//! Commands for the user to paste into a shell.

use super::args::Global;

/// A command to paste, for the same project and environment.
pub fn shell_line(arguments: &[&str], global: &Global) -> String {
    let (mut arguments, project) = (arguments.to_vec(), global.project.to_string_lossy());
    if project != "." {
        arguments.extend(["--project", &*project]);
    }
    if global.env.as_str() != "local" {
        arguments.extend(["--env", global.env.as_str()]);
    }
    // Cargo sets this for a program that it runs, and its user has no `medalist` on the PATH.
    let program = if std::env::var_os("CARGO_PKG_NAME").is_some() { "cargo run -q --" } else { "medalist" };
    format!("{program} {}", Vec::from_iter(arguments.into_iter().map(shell_word)).join(" "))
}

pub fn shell_word(text: &str) -> String {
    let plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
