//! The ZIP archive of an Office, OpenDocument or EPUB file.

use std::{
    collections::HashMap,
    io::{Cursor, Read},
};

use bytes::Bytes;
use encoding_rs::UTF_8;
use percent_encoding::percent_decode_str;
use zip::{ZipArchive, result::ZipError};

use super::xml::{self, Element};

/// A part that unpacks to more than this is too costly.
const MAX_PART_BYTES: u64 = 128 << 20;

pub struct Package {
    archive: ZipArchive<Cursor<Bytes>>,
    /// The index of each part by its name in lower case, since Office ignores the case of names.
    indices: HashMap<String, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartProblem {
    Unreadable,
    TooLarge,
}

/// A part's references to other parts and to URLs.
#[derive(Default)]
pub struct Relationships {
    in_order: Vec<Relationship>,
    by_id: HashMap<String, usize>,
}

struct Relationship {
    /// The last segment of the type's URL.
    kind: String,
    /// A part's full name, or a URL.
    target: String,
    is_external: bool,
}

impl Package {
    pub fn open(file: Bytes) -> Result<Self, ZipError> {
        let archive = ZipArchive::new(Cursor::new(file))?;
        let key = |index| Some((archive.name_for_index(index)?.ok()?.replace('\\', "/").to_lowercase(), index));
        Ok(Self { indices: (0..archive.len()).filter_map(key).collect(), archive })
    }

    pub fn has(&self, name: &str) -> bool {
        self.indices.contains_key(&name.to_lowercase())
    }

    pub fn bytes(&mut self, name: &str) -> Result<Vec<u8>, PartProblem> {
        let index = *self.indices.get(&name.to_lowercase()).ok_or(PartProblem::Unreadable)?;
        let part = self.archive.by_index(index).map_err(|_| PartProblem::Unreadable)?;
        if part.size() > MAX_PART_BYTES {
            return Err(PartProblem::TooLarge);
        }
        let mut content = Vec::with_capacity(part.size() as usize);
        part.take(MAX_PART_BYTES + 1).read_to_end(&mut content).map_err(|_| PartProblem::Unreadable)?;
        if content.len() as u64 > MAX_PART_BYTES { Err(PartProblem::TooLarge) } else { Ok(content) }
    }

    /// The first bytes of a part, or as many of them as can be read.
    pub fn head(&mut self, name: &str, length: usize) -> Vec<u8> {
        let mut head = Vec::new();
        if let Some(part) = self.indices.get(&name.to_lowercase()).and_then(|&index| self.archive.by_index(index).ok())
        {
            let _ = part.take(length as u64).read_to_end(&mut head);
        }
        head
    }

    /// The formats allow only UTF-8, and UTF-16 with a byte order mark.
    pub fn text(&mut self, name: &str) -> Result<String, PartProblem> {
        Ok(UTF_8.decode(&self.bytes(name)?).0.into_owned())
    }

    /// The relationships of the part `name`, or of the package if the name is empty.
    pub fn relationships(&mut self, name: &str) -> Relationships {
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        let listing = self.text(format!("{folder}/_rels/{file}.rels").trim_start_matches('/')).unwrap_or_default();
        xml::with_root(&listing, |root| Relationships::new(root, name)).unwrap_or_default()
    }

    /// The name of the part at which an Office file starts.
    pub fn main_part(&mut self) -> Option<String> {
        let named = self.relationships("").of_kind("officeDocument").next().map(str::to_owned);
        let usual = ["word/document.xml", "xl/workbook.xml", "ppt/presentation.xml"].map(str::to_owned);
        named.into_iter().chain(usual).find(|name| self.has(name))
    }
}

impl Relationships {
    fn new(root: Element<'_>, owner: &str) -> Self {
        let mut all = Self::default();
        for entry in root.children() {
            let [id, kind, target] = ["Id", "Type", "Target"].map(|name| entry.attribute(name).unwrap_or_default());
            let is_external = entry.attribute("TargetMode") == Some("External");
            let target = if is_external { target.to_owned() } else { resolve(owner, target) };
            let kind = kind.rsplit('/').next().unwrap_or(kind).to_owned();
            all.by_id.insert(id.to_owned(), all.in_order.len());
            all.in_order.push(Relationship { kind, target, is_external });
        }
        all
    }

    pub fn part(&self, id: &str) -> Option<&str> {
        self.target(id, false)
    }

    pub fn url(&self, id: &str) -> Option<&str> {
        self.target(id, true)
    }

    /// The names of the parts of one kind.
    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.in_order.iter().filter(move |it| it.kind == kind && !it.is_external).map(|it| it.target.as_str())
    }

    fn target(&self, id: &str, is_external: bool) -> Option<&str> {
        let relationship = &self.in_order[*self.by_id.get(id)?];
        (relationship.is_external == is_external).then_some(&relationship.target)
    }
}

/// The full name of the part that `reference` names from within the part `owner`.
pub fn resolve(owner: &str, reference: &str) -> String {
    let reference = percent_decode_str(reference.split('#').next().unwrap_or_default()).decode_utf8_lossy();
    let mut segments: Vec<&str> = if reference.starts_with('/') { Vec::new() } else { owner.split('/').collect() };
    segments.pop();
    for segment in reference.split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}
