//! A run of the binary that a test watches, signals or kills.

use std::{
    fs,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

use super::Output;

/// Only so that a broken test ends.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    /// Waits for `condition`, which is given stderr so far. The process must still be running then.
    #[track_caller]
    pub fn until(mut self, mut condition: impl FnMut(&str) -> bool) -> Self {
        let start = Instant::now();
        while !condition(&text(&self.stderr)) {
            assert!(self.child.try_wait().unwrap().is_none(), "it ended first:\n{}", text(&self.stderr));
            assert!(start.elapsed() < PATIENCE, "it never got there:\n{}", text(&self.stderr));
            thread::sleep(Duration::from_millis(20));
        }
        self
    }

    /// Kills it as soon as `condition` holds, unless it ends first.
    pub fn kill_once(mut self, mut condition: impl FnMut(&str) -> bool) -> Output {
        while self.child.try_wait().unwrap().is_none() && !condition(&text(&self.stderr)) {
            thread::sleep(Duration::from_millis(20));
        }
        self.kill()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(self, name: &str) -> Self {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self
    }

    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Output {
        let code = self.child.wait().unwrap().code();
        Output { code, stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
