//! Finds a file's [`Shape`] by running its real reader on made-up documents and noting what it asks for.
//!
//! Each place is tried as text and as a mapping. A mapping is read empty, and then again with each key that was asked
//! for set, to each of its options if it has any. So a key that is read only beside another is found, and so is a chain
//! of such keys. One that needs two unrelated keys at once, or a particular text that is no option, is not.

use std::collections::{BTreeMap, VecDeque};

use super::{Entry, Node, Place, Problems, Shape, Value, shape::Key};

/// Serves as any value and as any name that the user chooses. A reader may refuse it, having asked by then.
const SAMPLE: &str = "a";

/// What a reader did with the one node that is being watched.
#[derive(PartialEq)]
pub(super) enum Ask {
    Value(Shape),
    Mapping,
    /// `about` is empty if it only looked at the key.
    Key {
        name: &'static str,
        about: &'static str,
    },
    Required(&'static str),
    EveryKey,
    Type(Vec<String>),
}

/// Puts a node at some place in a document, and reads the document.
type Trial<'a> = &'a dyn Fn(Node) -> Vec<Ask>;

/// The keys that are set in a mapping.
type Given = BTreeMap<&'static str, String>;

/// `read` is run many times, so it must do no I/O.
pub fn survey(read: impl Fn(&Node, &Problems)) -> Shape {
    Shape::Either(shapes(&|document| {
        let problems = Problems::watching(place(true));
        read(&document, &problems);
        problems.into_asks()
    }))
}

fn shapes(trial: Trial<'_>) -> Vec<Shape> {
    let (as_text, as_mapping) = (trial(text(SAMPLE, true)), trial(mapping(&Given::new(), None)));
    let mut found = Vec::new();
    for ask in as_text.iter().chain(&as_mapping) {
        if let Ask::Value(shape) = ask {
            add(&mut found, shape.clone());
        }
    }
    let types = as_mapping.iter().find_map(|ask| if let Ask::Type(types) = ask { Some(types) } else { None });
    if let Some(types) = types {
        let keys_of = |name: &String| (name.clone(), keys(trial, &Given::from([("type", name.clone())])));
        found.push(Shape::Typed(types.iter().map(keys_of).collect()));
    } else if as_mapping.contains(&Ask::EveryKey) {
        found.push(Shape::Named(Box::new(Shape::Either(shapes_at(trial, &Given::new(), SAMPLE)))));
    } else if as_mapping.contains(&Ask::Mapping) {
        found.push(Shape::Mapping(keys(trial, &Given::new())));
    }
    found
}

fn shapes_at(trial: Trial<'_>, given: &Given, key: &str) -> Vec<Shape> {
    shapes(&|node| trial(mapping(given, Some((key, node)))))
}

/// A key is required if the barest mapping lacks it, and no other key makes it optional.
fn keys(trial: Trial<'_>, fixed: &Given) -> Vec<Key> {
    let (mut keys, mut seen) = (Vec::<Key>::new(), Vec::new());
    let mut to_try = VecDeque::from([fixed.clone()]);
    while let Some(given) = to_try.pop_front() {
        let asks = trial(mapping(&given, None));
        for ask in &asks {
            let &Ask::Key { name, about } = ask else { continue };
            let index = keys.iter().position(|key| key.name == name).unwrap_or_else(|| {
                keys.push(Key { name, about, is_required: given == *fixed, shapes: Vec::new() });
                keys.len() - 1
            });
            let key = &mut keys[index];
            key.is_required &= asks.contains(&Ask::Required(name));
            if key.about.is_empty() {
                key.about = about;
            }
            if fixed.contains_key(name) || !add(&mut seen, (name, about)) {
                continue;
            }
            let mut values = vec![SAMPLE.to_owned()];
            for shape in if about.is_empty() { Vec::new() } else { shapes_at(trial, &given, name) } {
                match &shape {
                    Shape::Choice(options) => values.clone_from(options),
                    Shape::Flag => values = vec![true.to_string(), false.to_string()],
                    _ => {}
                }
                add(&mut key.shapes, shape);
            }
            to_try.extend(values.into_iter().map(|value| given.clone().into_iter().chain([(name, value)]).collect()));
        }
    }
    keys
}

/// Whether `item` was new.
fn add<T: PartialEq>(items: &mut Vec<T>, item: T) -> bool {
    let is_new = !items.contains(&item);
    items.extend(is_new.then_some(item));
    is_new
}

/// It is the node to watch, unless it holds that node as `inner`.
fn mapping(given: &Given, inner: Option<(&str, Node)>) -> Node {
    let is_watched = inner.is_none();
    let mut nodes = BTreeMap::from_iter(given.iter().map(|(key, value)| (*key, text(value, false))));
    nodes.extend(inner);
    let entries = nodes.into_iter().map(|(key, node)| Entry { key: key.to_owned(), place: place(false), node });
    Node { place: place(is_watched), value: Value::Map(entries.collect()) }
}

fn text(text: &str, is_watched: bool) -> Node {
    Node { place: place(is_watched), value: Value::Text { text: text.to_owned(), bare: true } }
}

fn place(is_watched: bool) -> Place {
    Place { file: "survey".into(), line: usize::from(is_watched) }
}

#[cfg(test)]
mod tests {
    use super::{super::Fields, *};

    /// Each key as `name: about`, with a `!` if it is required.
    fn outline(read: fn(&mut Fields<'_>) -> Option<String>) -> Vec<String> {
        let Shape::Either(shapes) = survey(|node, problems| drop(Fields::read(node, problems, read))) else { panic!() };
        let [Shape::Mapping(keys)] = &shapes[..] else { panic!() };
        keys.iter()
            .map(|key| format!("{}{}: {}", key.name, if key.is_required { "!" } else { "" }, key.about))
            .collect()
    }

    #[test]
    fn a_chain_of_keys_that_depend_on_each_other_is_found() {
        let keys = outline(|fields| {
            fields.has("first").then(|| fields.optional::<String>("first", "1"))??;
            fields.choice("second", "2", &[("off", None), ("on", Some(()))])??;
            fields.optional::<bool>("third", "3")?.then(|| fields.optional("fourth", "4"))?
        });
        assert_eq!(keys, ["first: 1", "second: 2", "third: 3", "fourth: 4"]);
    }

    #[test]
    fn a_key_that_only_some_mappings_need_is_not_required() {
        let keys = outline(|fields| {
            fields.required::<String>("url", "Always");
            if fields.optional::<String>("token", "Never").is_none() {
                fields.require("user");
            }
            fields.optional::<String>("user", "Without a token")?;
            fields.required("password", "With a user")
        });
        assert_eq!(keys, ["url!: Always", "token: Never", "user: Without a token", "password: With a user"]);
    }
}
