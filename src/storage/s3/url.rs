//! `s3://bucket/key`.

use std::{fmt, str::FromStr};

/// A place in S3. The key is taken literally, as the AWS CLI takes it: `%20`, `?` and `#` are its own characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    pub bucket: String,
    pub key: String,
}

impl Url {
    pub fn new(bucket: &str, key: &str) -> Self {
        Self { bucket: bucket.to_owned(), key: key.to_owned() }
    }

    /// `key` below this folder.
    pub fn join(&self, key: &str) -> Self {
        Self { bucket: self.bucket.clone(), key: crate::storage::as_folder(&self.key) + key }
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = text.strip_prefix("s3://").ok_or("write s3://bucket or s3://bucket/key")?;
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let plain = bucket.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
        if !plain || !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Err("s3:// is followed by a bucket's name, of letters, digits, `.` and `-`");
        }
        Ok(Self::new(bucket, key))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_literal() {
        assert_eq!("s3://b/a%20b/../c?d#e".parse(), Ok(Url::new("b", "a%20b/../c?d#e")));
        for bad in ["s3://", "s3:///key", "s3://a b/key", "s3://*/key", "s3://../key", "bucket/key"] {
            assert!(bad.parse::<Url>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_root_joins_with_one_slash() {
        let joined = ["s3://b", "s3://b/", "s3://b/p", "s3://b/p/"].map(|root| root.parse::<Url>().unwrap().join("k"));
        assert_eq!(joined.map(|url| url.to_string()), ["s3://b/k", "s3://b/k", "s3://b/p/k", "s3://b/p/k"]);
    }
}
