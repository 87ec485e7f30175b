//! `${VAR}` and `${VAR:-default}`, expanded after parsing so that a variable's text is never read as YAML.

use std::{env, fmt::Display, marker::PhantomData, str::FromStr};

use super::{FromNode, Node, Place, Shape, value::scalar};
use crate::domain::Result;

/// A setting whose variables are expanded only when a command uses it, so that `stage` needs no source's password.
#[derive(Clone)]
pub struct Lazy<T> {
    text: String,
    key: String,
    place: Place,
    parsed: PhantomData<fn() -> T>,
}

impl<T: FromStr<Err: Display>> Lazy<T> {
    pub fn get(&self) -> Result<T> {
        parse(&self.text, &self.key, &self.place)
    }

    /// The text as written, with its variables unexpanded.
    pub fn as_written(&self) -> &str {
        &self.text
    }

    pub fn place(&self) -> &Place {
        &self.place
    }
}

impl<T: FromStr<Err: Display> + 'static> FromNode for Lazy<T> {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        let text = scalar(node, key)?.to_owned();
        let lazy = Self { text, key: key.to_owned(), place: node.place.clone(), parsed: PhantomData };
        if lazy.text.contains("${") {
            expand(&lazy.text, |_| Some("set".to_owned()))
                .map_err(|why| node.place.error(format!("`{key}`: {why}")))?;
        } else {
            lazy.get()?;
        }
        Ok(lazy)
    }

    fn shape() -> Shape {
        Shape::parsed::<T>()
    }
}

/// The message quotes the text as written, because its expansion may be a secret.
pub(super) fn parse<T: FromStr<Err: Display>>(text: &str, key: &str, place: &Place) -> Result<T> {
    let expanded = expand_variables(text).map_err(|why| place.error(format!("`{key}`: {why}")))?;
    expanded.parse().map_err(|why| place.error(format!("`{key}` cannot be {text:?}: {why}")))
}

pub(super) fn expand_variables(text: &str) -> Result<String, String> {
    expand(text, |name| env::var(name).ok())
}

/// For showing or comparing a setting whose variables need not be set.
pub fn expand_or_keep(text: &str) -> String {
    expand_variables(text).unwrap_or_else(|_| text.to_owned())
}

fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (reference, after) = after.split_once('}').ok_or("`${` is not closed; write `$${` for the text itself")?;
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err("write a variable as `${NAME}` or `${NAME:-default}`".to_owned());
        }
        let value = variable(name).filter(|value| !value.is_empty() || default.is_none());
        let unset = || format!("the variable {name} is not set; set it, or write `${{{name}:-default}}`");
        expanded.push_str(value.as_deref().or(default).ok_or_else(unset)?);
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_once() {
        let variable = |name: &str| match name {
            "A" => Some("${B}: #x".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        assert_eq!(expand("${A}/${B:-b}/${EMPTY:-e}/$${A}/$5", variable).unwrap(), "${B}: #x/b/e/${A}/$5");
        assert!(expand("${B}", variable).unwrap_err().contains("B is not set"));
        assert!(expand("${A", variable).is_err());
    }
}
