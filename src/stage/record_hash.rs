//! SHA-256 of a row, which is the largest cost of staging.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};

/// `sha2` is the quicker with the CPU's SHA instructions. Without them it has only portable code, and `ring` has AVX.
static LACKS_SHA_INSTRUCTIONS: LazyLock<bool> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    return !std::arch::is_x86_feature_detected!("sha");
    #[cfg(not(target_arch = "x86_64"))]
    false
});

pub enum Hasher {
    Sha2(Sha256),
    Ring(ring::digest::Context),
}

impl Hasher {
    #[inline]
    pub fn new() -> Self {
        match *LACKS_SHA_INSTRUCTIONS {
            true => Self::Ring(ring::digest::Context::new(&ring::digest::SHA256)),
            false => Self::Sha2(Sha256::new()),
        }
    }

    #[inline]
    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha2(hasher) => hasher.update(bytes),
            Self::Ring(hasher) => hasher.update(bytes),
        }
    }

    #[inline]
    pub fn finish(self) -> [u8; 32] {
        match self {
            Self::Sha2(hasher) => hasher.finalize().into(),
            Self::Ring(hasher) => hasher.finish().as_ref().first_chunk().copied().unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_give_the_standards_digest_of_abc() {
        for mut hasher in [Hasher::Sha2(Sha256::new()), Hasher::Ring(ring::digest::Context::new(&ring::digest::SHA256))]
        {
            hasher.update(b"a");
            hasher.update(b"bc");
            assert_eq!(
                hex::encode(hasher.finish()),
                "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
            );
        }
    }
}
