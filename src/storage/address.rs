//! The URL of a file on a server, which may hold a password or a signature.

use crate::domain::Secret;

/// `SCHEME://[USER[:PASSWORD]@]SERVER[PATH]`, each part as written.
pub struct Address<'a> {
    pub scheme: &'a str,
    pub user: Option<&'a str>,
    pub password: Option<&'a str>,
    pub server: &'a str,
    /// With the query, if any.
    pub path: &'a str,
}

impl<'a> Address<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").filter(|(scheme, _)| ["sftp", "https", "http"].contains(scheme))?;
        let ends: &[char] = if scheme == "sftp" { &['/'] } else { &['/', '?', '#'] };
        let (authority, path) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
        let (login, server) = authority.rsplit_once('@').map_or((None, authority), |(login, at)| (Some(login), at));
        let password = login.and_then(|login| login.split_once(':')).map(|(_, password)| password);
        Some(Self { scheme, user: login.and_then(|login| login.split(':').next()), password, server, path })
    }

    /// An SFTP server's host and port.
    pub fn socket(&self) -> Option<(String, u16)> {
        let url = url::Url::parse(&format!("sftp://{}", self.server)).ok()?;
        let host = url.host_str().filter(|_| url.query().or(url.fragment()).is_none())?;
        Some((host.trim_matches(['[', ']']).to_lowercase(), url.port().unwrap_or(22)))
    }

    /// All before the path, without the password. An SFTP user stays, since each may see other files.
    pub fn shown_server(&self) -> String {
        let user = self.user.filter(|_| self.scheme == "sftp").map(|user| format!("{user}@"));
        format!("{}://{}{}", self.scheme, user.unwrap_or_default(), self.server)
    }

    /// Whether all up to a later `@` could be a password that holds a `/`, `?` or `#`.
    fn is_ambiguous(&self) -> bool {
        let after_ipv6 = self.server.strip_prefix('[').and_then(|server| server.split_once(']'));
        let has_colon = after_ipv6.map_or(self.server, |(_, port)| port).contains(':');
        (has_colon || self.password.is_some()) && self.path.contains('@')
    }

    pub fn check(&self) -> Result<(), String> {
        if self.is_ambiguous() {
            return Err("it is unclear which `@` ends the password; write `/`, `?` and `#` in a password as %2F, %3F \
                        and %23, and `@` after the host as %40"
                .to_owned());
        }
        let (is_sound, form) = match self.scheme {
            "sftp" => (
                self.user.is_some_and(|user| !user.is_empty()) && self.socket().is_some() && !self.path.is_empty(),
                "sftp://USER@HOST/PATH",
            ),
            _ => (url::Url::parse(&self.shown_server()).is_ok(), "https://HOST/PATH"),
        };
        is_sound.then_some(()).ok_or_else(|| format!("write {form}, with any `/` in a password as %2F"))
    }
}

/// An SFTP path is taken as written, but for the one escape that keeps it apart from a password.
pub fn sftp_path(written: &str) -> String {
    written.replace("%40", "@")
}

/// A path or URL without its password and query.
pub fn shown(text: &str) -> String {
    let Some(address) = Address::of(text) else { return text.to_owned() };
    if address.is_ambiguous() {
        return format!("{}://…", address.scheme);
    }
    let end = address.path.find(['?', '#']).filter(|_| address.scheme != "sftp");
    address.shown_server() + &address.path[..end.unwrap_or(address.path.len())]
}

/// Masks whatever may be secret in a URL that is refused, since the message quotes it and its parts are uncertain.
pub fn conceal(text: &str) {
    let Some((_, rest)) = text.split_once("://").filter(|(scheme, _)| *scheme != "s3") else { return };
    let password = rest.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
    for (_, secret) in password.into_iter().chain(rest.split_once('?')) {
        Secret::new(secret);
    }
    // A password may be too short to be masked alone.
    if Address::of(text).is_some_and(|address| address.is_ambiguous()) {
        Secret::new(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_and_queries_are_not_shown() {
        assert_eq!(shown("sftp://me:p@s:s?@host:2/in/a?.csv"), "sftp://me@host:2/in/a?.csv");
        assert_eq!(shown("https://key:pass@host/a.csv?sig=x%40y/z"), "https://host/a.csv");
        assert_eq!(shown("https://host?sig=x@y"), "https://host");
        assert_eq!(shown("data/a?.csv"), "data/a?.csv");
    }

    #[test]
    fn an_sftp_url_needs_a_user_a_host_and_a_path() {
        assert_eq!(Address::of("sftp://me@[::1]/a").unwrap().socket(), Some(("::1".to_owned(), 22)));
        for text in ["sftp://host/a", "sftp://me:12/34@host/a", "sftp://me@host", "sftp://me@/a", "sftp://me@h:x/a"] {
            assert!(Address::of(text).unwrap().check().is_err(), "{text}");
        }
    }
}
