//! POSIX regular expressions, which Snowflake has, as Java's.

/// Those that take in more characters in Java.
const ESCAPES: [(&str, &str); 5] = [
    (r"\s", r"[ \t\n\f\r]"),
    (r"\S", r"[^ \t\n\f\r]"),
    (r"\v", r"\x0B"),
    (r"\b", r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))"),
    (r"\B", r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))"),
];

/// The same pattern. Only a line feed ends a line, and only the text's end matches `$`.
pub fn java(posix: &str) -> String {
    let (mut java, mut rest, mut in_brackets) = ("(?d)".to_owned(), posix, false);
    while let Some(first) = rest.chars().next() {
        let class = rest.strip_prefix("[:").and_then(|inner| inner.split_once(":]")).filter(|_| in_brackets);
        let opening = ["[^]", "[]", "["].into_iter().find(|start| !in_brackets && rest.starts_with(start));
        let (piece, length) = match (first, class, opening) {
            (_, Some(("word", _)), _) => (r"\w".to_owned(), "[:word:]".len()),
            (_, Some(("xdigit", _)), _) => (r"\p{XDigit}".to_owned(), "[:xdigit:]".len()),
            (_, Some((name, _)), _) => {
                let capitalised = name.chars().take(1).flat_map(char::to_uppercase).chain(name.chars().skip(1));
                (format!(r"\p{{{}}}", String::from_iter(capitalised)), name.len() + 4)
            }
            (_, _, Some(start)) => (start.replace(']', r"\]"), start.len()),
            ('\\', ..) => {
                let escape = String::from_iter(rest.chars().take(2));
                let same = ESCAPES.iter().find(|(own, _)| *own == escape).map_or(&*escape, |(_, java)| java);
                (same.to_owned(), escape.len())
            }
            // Java has sets within sets, and their intersections.
            ('[' | '&', ..) if in_brackets => (format!(r"\{first}"), 1),
            ('$', ..) if !in_brackets => (r"\z".to_owned(), 1),
            _ => (first.to_string(), first.len_utf8()),
        };
        in_brackets = opening.is_some() || in_brackets && first != ']';
        java += &piece;
        rest = &rest[length..];
    }
    java
}

/// A replacement, with the number of each group that it names raised by `shift`.
pub fn replacement(posix: &str, shift: u32) -> String {
    let (mut java, mut characters, mut follows_group) = (String::new(), posix.chars(), false);
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        let (group, plain) = (escaped.and_then(|it| it.to_digit(10)), escaped.unwrap_or(character));
        java += &match group {
            Some(group) => format!("${}", group + shift),
            None if matches!(plain, '$' | '\\') || follows_group && plain.is_ascii_digit() => format!(r"\{plain}"),
            None => plain.to_string(),
        };
        follows_group = group.is_some();
    }
    java
}

#[cfg(test)]
mod tests {
    #[test]
    fn brackets_ends_and_groups_keep_their_meaning() {
        assert_eq!(super::java(r"[[:alpha:]&[$]\$[]a]$"), r"(?d)[\p{Alpha}\&\[$]\$[\]a]\z");
        assert_eq!(super::replacement(r"\10$\\", 1), r"$2\0\$\\");
    }
}
