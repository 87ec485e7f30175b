//! File checksums. CRC-64/NVME is the one that S3 computes over a whole object, so a server-side copy has it too.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Checksum(String);

impl Checksum {
    pub fn crc64nvme(value: u64) -> Self {
        Self(format!("crc64nvme:{value:016x}"))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The size and checksum of the bytes seen so far.
pub struct Checksummer {
    digest: crc_fast::Digest,
    size: u64,
}

impl Default for Checksummer {
    fn default() -> Self {
        Self { digest: crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc64Nvme), size: 0 }
    }
}

impl Checksummer {
    pub fn update(&mut self, bytes: &[u8]) {
        self.digest.update(bytes);
        self.size += bytes.len() as u64;
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn checksum(&self) -> Checksum {
        Checksum::crc64nvme(self.digest.finalize())
    }
}

impl std::io::Write for Checksummer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_catalogued_check_value() {
        let mut summer = Checksummer::default();
        summer.update(b"123456789");
        assert_eq!(summer.checksum().to_string(), "crc64nvme:ae8b14860a799888");
    }
}
