//! An XML element, as the readers see it.
//!
//! Names are compared without their namespaces, because Office has two sets of those for the same formats.

use std::str::FromStr;

use roxmltree::{Document, Node, ParsingOptions};

/// Office writes a newer feature together with a fallback. The readers know the features with these prefixes.
const KNOWN_EXTENSIONS: [&str; 5] = ["wps", "wpg", "wpc", "a14", "cx"];

/// Calls `read` with the root of `xml`, unless that is not well-formed.
pub fn with_root<T>(xml: &str, read: impl FnOnce(Element<'_>) -> T) -> Option<T> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(xml.trim_start(), options).ok()?;
    Some(read(Element(document.root_element())))
}

#[derive(Clone, Copy)]
pub struct Element<'a>(Node<'a, 'a>);

pub enum Content<'a> {
    Text(&'a str),
    Element(Element<'a>),
}

impl<'a> Element<'a> {
    pub fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    pub fn attribute(self, name: &str) -> Option<&'a str> {
        self.0.attributes().find(|attribute| attribute.name() == name).map(|attribute| attribute.value())
    }

    pub fn number<T: FromStr>(self, attribute: &str) -> Option<T> {
        self.attribute(attribute)?.trim().parse().ok()
    }

    pub fn flag(self, attribute: &str) -> bool {
        matches!(self.attribute(attribute), Some("1" | "true"))
    }

    /// The id of the relationship that an attribute such as `r:id` names. An element may have a plain `id` as well.
    pub fn relationship(self, attribute: &str) -> Option<&'a str> {
        let mut attributes = self.0.attributes();
        attributes.find(|it| it.name() == attribute && it.namespace().is_some()).map(|it| it.value())
    }

    /// The `val` attribute of the element at `path`.
    pub fn value(self, path: &str) -> Option<&'a str> {
        self.at(path)?.attribute("val")
    }

    /// Whether an element such as `<w:strike/>` turns its property on.
    pub fn is_on(self) -> bool {
        !matches!(self.attribute("val"), Some("0" | "false" | "off"))
    }

    /// The child elements. Of alternatives, only those of one are given.
    pub fn children(self) -> impl Iterator<Item = Self> {
        self.own_children().flat_map(|child| {
            let is_choice = child.name() == "AlternateContent";
            let chosen = if is_choice { child.alternative() } else { None };
            (!is_choice).then_some(child).into_iter().chain(chosen.into_iter().flat_map(Self::own_children))
        })
    }

    pub fn all(self, name: &'a str) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.name() == name)
    }

    /// Follows a path of names such as `pPr/numPr`, taking the first child of each name.
    pub fn at(self, path: &str) -> Option<Self> {
        path.split('/').try_fold(self, |parent, name| parent.children().find(|child| child.name() == name))
    }

    /// The child elements of the element at `path`.
    pub fn under(self, path: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.at(path).into_iter().flat_map(Self::children)
    }

    /// The elements of this name at any depth.
    pub fn descendants(self, name: &'a str) -> impl Iterator<Item = Self> {
        self.0.descendants().map(Self).filter(move |descendant| descendant.name() == name)
    }

    pub fn find(self, name: &'a str) -> Option<Self> {
        self.descendants(name).next()
    }

    /// All the text inside the element.
    pub fn text(self) -> String {
        self.0.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
    }

    /// The text and the elements directly inside this one.
    pub fn content(self) -> impl Iterator<Item = Content<'a>> {
        self.0.children().filter_map(|node| match node.is_text() {
            true => node.text().map(Content::Text),
            false => node.is_element().then_some(Content::Element(Self(node))),
        })
    }

    fn own_children(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Self)
    }

    fn alternative(self) -> Option<Self> {
        let is_known = |prefix: &str| KNOWN_EXTENSIONS.iter().any(|known| prefix.starts_with(known));
        let usable = self.own_children().find(|choice| choice.attribute("Requires").is_none_or(is_known));
        usable.or_else(|| self.own_children().next())
    }
}
