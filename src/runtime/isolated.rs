//! For tests that need their own environment variables, or that ask the whole process to stop.

use std::{any::type_name_of_val, env, process::Command};

const IS_CHILD: &str = "MEDALIST_TEST_ISOLATED";

/// Runs the calling test again in a new process with `variables`, and calls `body` only there.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return body();
    }
    let test = type_name_of_val(&body).trim_start_matches("medalist::").trim_end_matches("::{{closure}}");
    let mut child = Command::new(env::current_exe().unwrap());
    // The developer's own account must stay out of reach.
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
        child.env_remove(name);
    }
    child.env("AWS_EC2_METADATA_DISABLED", "true");
    child.args([test, "--exact", "--include-ignored"]).env(IS_CHILD, "1").envs(variables.iter().copied());
    let output = String::from_utf8(child.output().unwrap().stdout).unwrap();
    assert!(output.contains(" 1 passed;"), "{output}");
}
