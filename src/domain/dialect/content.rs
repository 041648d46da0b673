//! What a slot holds, and the JSON fields that hold it.

use std::borrow::Cow;

use bytes::Bytes;

use crate::domain::{
    attachment::{Base64File, Format, PasteToken, Payload, document_mime, encode},
    json::Value,
};

pub enum SlotContent<'a> {
    /// The file is in the request, as base64 or a `data:` URL.
    Inline(Payload),
    /// A tool's text holds the file as base64, which the model would read as text.
    Serialized(Payload),
    /// The user's text has a token from `pixgate paste` or `pixgate attach`.
    Token(PasteToken),
    /// The request has a URL that the provider is to fetch.
    Remote(Cow<'a, str>),
    /// The request has the id of a file that the provider stores.
    Hosted(Cow<'a, str>),
}

/// What the client's part is meant to hold, which need not be what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PartType {
    #[default]
    Image,
    Document,
    Audio,
    Video,
    /// Gemini has one part for every kind of file, and a paste token can stand for any.
    Any,
}

/// What a part says about its file. The default is that of an image part, which says nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct FileFields<'a> {
    pub part_type: PartType,
    /// The object and the key of the file's name. The client may have left the member out.
    pub name: Option<(Value<'a>, &'static str)>,
    /// The client's words about the file, which are meant for the model.
    pub description: Option<Value<'a>>,
    /// The declared media type of a file that the request only refers to.
    pub linked_type: Option<Value<'a>>,
}

/// The field of the client's part that holds the file.
#[derive(Clone, Copy)]
pub(super) enum DataField<'a> {
    DataUrl(Value<'a>),
    Base64 {
        data: Value<'a>,
        type_field: Option<TypeField<'a>>,
    },
    /// The part is a document that holds its text unencoded.
    PlainText,
    /// The part has no field that can hold a file, so a new file gets a new part.
    Absent,
}

/// The member `parent[key]`, which declares a file's type. The client may have left it out.
#[derive(Clone, Copy)]
pub(super) struct TypeField<'a> {
    pub parent: Value<'a>,
    pub key: &'static str,
    pub style: TypeStyle,
}

/// How a [`TypeField`] writes a type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TypeStyle {
    /// Such as `image/png`.
    MediaType,
    /// Such as `png`.
    ImageSubtype,
    /// Such as `docx` or `mp3`.
    Extension,
}

impl<'a> FileFields<'a> {
    pub(super) fn of(part_type: PartType) -> Self {
        Self { part_type, ..Self::default() }
    }

    /// The fields of a document part whose name is `parent[key]`.
    pub(super) fn document(parent: Value<'a>, key: &'static str) -> Self {
        Self { name: Some((parent, key)), ..Self::of(PartType::Document) }
    }
}

impl<'a> SlotContent<'a> {
    /// Whether the attachment is a span of a text, rather than a part of its own.
    pub fn is_in_text(&self) -> bool {
        matches!(self, Self::Serialized(_) | Self::Token(_))
    }

    pub fn is_serialized(&self) -> bool {
        matches!(self, Self::Serialized(_))
    }

    /// The URL or file id, if the file itself is not in the request.
    pub fn reference(&self) -> Option<&str> {
        match self {
            Self::Remote(reference) | Self::Hosted(reference) => Some(reference),
            Self::Inline(_) | Self::Serialized(_) | Self::Token(_) => None,
        }
    }

    /// Reads a field that is meant for a URL. Bare base64 has no scheme, so it counts as inline.
    pub(super) fn from_url(url: Value<'a>) -> Option<Self> {
        let text = url.bytes()?;
        let scheme_len = text.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let has_scheme = scheme_len > 0 && text.get(scheme_len) == Some(&b':');
        if has_scheme && !text[..scheme_len].eq_ignore_ascii_case(b"data") {
            Some(Self::Remote(url.text()?))
        } else {
            Some(Self::Inline(Payload::new(text, None)))
        }
    }

    /// Reads a field that is meant for bare base64.
    pub(super) fn from_base64(data: Value<'a>, type_field: Option<TypeField<'a>>) -> Option<(Self, DataField<'a>)> {
        let declared_type = type_field.and_then(TypeField::media_type);
        // A null counts as an empty file, because providers refuse it as they refuse any other bad file.
        let text = if data.raw() == b"null" { Bytes::new() } else { data.bytes()? };
        Some((Self::Inline(Payload::new(text, declared_type.as_deref())), DataField::Base64 { data, type_field }))
    }

    /// Reads a field that is meant for a URL, with the field.
    pub(super) fn from_url_field(url: Value<'a>) -> Option<(Self, DataField<'a>)> {
        Some((Self::from_url(url)?, DataField::DataUrl(url)))
    }

    /// Reads the id of a file that the provider stores.
    pub(super) fn from_id(id: Value<'a>) -> Option<(Self, DataField<'a>)> {
        Some((Self::Hosted(id.text()?), DataField::Absent))
    }

    /// The text is encoded, so that later stages can treat it like any other file.
    pub(super) fn from_plain_text(text: &[u8]) -> (Self, DataField<'a>) {
        (Self::Inline(Payload::new(encode(text), Some("text/plain"))), DataField::PlainText)
    }
}

pub(super) fn data_prefix(format: Format) -> String {
    format!("data:{};base64,", format.mime())
}

impl TypeField<'_> {
    /// The value that this field must have for a file of `format`.
    pub(super) fn value_for(self, format: Format) -> &'static str {
        if self.style == TypeStyle::MediaType { format.mime() } else { format.subtype() }
    }

    /// The value that this field must have for `file`, if there is one.
    pub(super) fn value_for_file(self, file: &Base64File) -> Option<&str> {
        if self.style == TypeStyle::MediaType { Some(&file.mime) } else { file.extension() }
    }

    pub(super) fn declares(self, format: Format) -> bool {
        self.parent.get(self.key).is_some_and(|value| value.is(self.value_for(format)))
    }

    fn media_type(self) -> Option<String> {
        let text = self.parent.get(self.key)?.text()?;
        match self.style {
            TypeStyle::MediaType => Some(text.into_owned()),
            TypeStyle::ImageSubtype => Some(format!("image/{text}")),
            TypeStyle::Extension => document_mime(&text).map(str::to_owned),
        }
    }
}
