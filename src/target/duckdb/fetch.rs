//! Fetches the DuckDB team's build of the library into a cache, and checks it against a pinned hash.

use std::{
    env::consts::{ARCH, OS},
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::wait;
use crate::{
    domain::{Error, Result},
    runtime,
};

pub const VERSION: &str = "1.5.6";
pub const FILE_NAME: &str = if cfg!(target_os = "macos") { "libduckdb.dylib" } else { "libduckdb.so" };
const NPM_REVISION: &str = "r.1";
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// One platform's library, which is the same file by either route.
struct Build {
    npm_platform: &'static str,
    release_platform: &'static str,
    sha256: &'static str,
}

impl Build {
    fn for_this_machine() -> Result<Self> {
        const LINUX_X64: &str = "3f4962cdd266eab2b479a5b5a4a6d063d279b2954ae814ed00385d553b747633";
        const LINUX_ARM64: &str = "23686593dba4ec22c6e581bb1c843b3964e84c4bc4d0063d8b4daddd2e20e30a";
        const MACOS: &str = "75a519cb914ae36ca22cff0995a8a2e8c9a46990b8c0a479514f741a0d93f344";
        let (npm_platform, release_platform, sha256) = match (OS, ARCH) {
            ("linux", "x86_64") => ("linux-x64", "linux-amd64", LINUX_X64),
            ("linux", "aarch64") => ("linux-arm64", "linux-arm64", LINUX_ARM64),
            ("macos", "x86_64") => ("darwin-x64", "osx-universal", MACOS),
            ("macos", "aarch64") => ("darwin-arm64", "osx-universal", MACOS),
            _ => return Err(Error::config(format!("no build is pinned for {OS} on {ARCH}"))),
        };
        Ok(Self { npm_platform, release_platform, sha256 })
    }
}

/// The library in `folder`. Of many processes that miss it at once, one fetches and the others wait.
pub fn unless_present(folder: &Path) -> Result<PathBuf> {
    install(folder, |scratch| {
        let build = Build::for_this_machine()?;
        tracing::info!("fetching DuckDB {VERSION} into {}; this happens once", folder.display());
        let library = match from_npm(&build, scratch)? {
            Some(library) => library,
            None => from_release(&build)?,
        };
        verified(library, build.sha256)
    })
}

fn install(folder: &Path, download: impl FnOnce(&Path) -> Result<Vec<u8>>) -> Result<PathBuf> {
    let path = folder.join(FILE_NAME);
    if path.is_file() {
        return Ok(path);
    }
    let _lock = wait::lock_folder(folder)?;
    if !path.is_file() {
        let failed = |cause| Error::io(format_args!("write {}", path.display()), cause);
        let scratch = tempfile::tempdir_in(folder).map_err(failed)?;
        let library = download(scratch.path())?;
        let draft = scratch.path().join(FILE_NAME);
        let mut file = File::create(&draft).map_err(failed)?;
        file.write_all(&library).and_then(|()| file.sync_all()).map_err(failed)?;
        fs::rename(&draft, &path).map_err(failed)?;
    }
    Ok(path)
}

fn verified(library: Vec<u8>, expected: &str) -> Result<Vec<u8>> {
    let found = hex::encode(Sha256::digest(&library));
    if found != expected {
        return Err(Error::other(format!("the download's SHA-256 is {found}, not the pinned {expected}")));
    }
    Ok(library)
}

/// Gives `None` if npm is not on PATH. It is tried first because it knows the user's mirror and proxy.
fn from_npm(build: &Build, scratch: &Path) -> Result<Option<Vec<u8>>> {
    let package = format!("@duckdb/node-bindings-{}@{VERSION}-{NPM_REVISION}", build.npm_platform);
    let failed = |cause| Error::io(format_args!("run `npm pack {package}`"), cause);
    let started = std::process::Command::new("npm")
        .args(["pack", "--ignore-scripts", "--loglevel=error", &package])
        .current_dir(scratch)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(scratch.join("npm.log")).map_err(failed)?)
        .spawn();
    let mut npm = match started {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        started => started.map_err(failed)?,
    };
    let status = wait::until("npm to download it", || npm.try_wait().map_err(failed)).inspect_err(|_| {
        let _ = npm.kill();
    })?;
    if !status.success() {
        let log = fs::read_to_string(scratch.join("npm.log")).unwrap_or_default();
        let reason = log.lines().take(3).collect::<Vec<_>>().join("; ");
        return Err(Error::other(format!("`npm pack {package}` failed: {reason}")));
    }
    let tarball = format!("duckdb-node-bindings-{}-{VERSION}-{NPM_REVISION}.tgz", build.npm_platform);
    File::open(scratch.join(tarball)).and_then(untar).map(Some).map_err(|cause| Error::io("unpack the package", cause))
}

fn from_release(build: &Build) -> Result<Vec<u8>> {
    let platform = build.release_platform;
    let url = format!("https://github.com/duckdb/duckdb/releases/download/v{VERSION}/libduckdb-{platform}.zip");
    let archive = runtime::block_on(async {
        let download = async {
            let client = reqwest::Client::builder().connect_timeout(LONGEST_SILENCE).read_timeout(LONGEST_SILENCE);
            client.build()?.get(&url).send().await?.error_for_status()?.bytes().await
        };
        download.await.map_err(|cause| Error::other(format!("{:#}", anyhow::Error::new(cause))))
    })?;
    unzip(&archive).map_err(|cause| Error::io(format_args!("unpack {url}"), cause))
}

fn untar(tarball: impl Read) -> io::Result<Vec<u8>> {
    for entry in tar::Archive::new(GzDecoder::new(tarball)).entries()? {
        let entry = entry?;
        if entry.path()?.ends_with(FILE_NAME) {
            return read_all(entry);
        }
    }
    Err(not_in_archive())
}

fn unzip(archive: &[u8]) -> io::Result<Vec<u8>> {
    let mut archive = ZipArchive::new(io::Cursor::new(archive))?;
    let index = archive.index_for_name(FILE_NAME).ok_or_else(not_in_archive)?;
    read_all(archive.by_index(index)?)
}

fn read_all(mut source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn not_in_archive() -> io::Error {
    io::Error::other(format!("it holds no {FILE_NAME}"))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use flate2::{Compression, read};
    use zip::{ZipWriter, write::SimpleFileOptions};

    use super::*;

    #[test]
    fn many_starters_fetch_once() {
        let (folder, downloads) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let path = install(folder.path(), |_| {
                        downloads.fetch_add(1, Ordering::Relaxed);
                        Ok(b"library".to_vec())
                    });
                    assert_eq!(fs::read(path.unwrap()).unwrap(), b"library");
                });
            }
        });
        assert_eq!(downloads.into_inner(), 1);
    }

    #[test]
    fn a_wrong_hash_installs_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let error = install(folder.path(), |_| verified(b"other".to_vec(), "00")).unwrap_err();
        assert!(error.message().contains("not the pinned 00"), "{error}");
        assert!(!folder.path().join(FILE_NAME).exists());
    }

    #[test]
    fn finds_the_library_in_either_archive() {
        let (mut tar, mut zip) = (tar::Builder::new(Vec::new()), ZipWriter::new(io::Cursor::new(Vec::new())));
        for (name, content) in [("duckdb.h", &b"header"[..]), (FILE_NAME, b"library")] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, format!("package/{name}"), content).unwrap();
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(content).unwrap();
        }
        let tar = tar.into_inner().unwrap();
        assert_eq!(untar(read::GzEncoder::new(&tar[..], Compression::fast())).unwrap(), b"library");
        assert_eq!(unzip(zip.finish().unwrap().get_ref()).unwrap(), b"library");
    }
}
