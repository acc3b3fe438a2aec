//! A forgiving XML scanner on quick-xml's parsers.
//!
//! quick-xml's own reader holds each text node whole and stops at the first syntax error. Reports have text nodes of
//! hundreds of megabytes and stray `<` from logs, so this one hands text over in pieces and reads on. It knows no
//! entities but XML's five, and never opens a DTD.

use std::borrow::Cow;

use memchr::{memchr, memmem};
use quick_xml::{
    escape::resolve_xml_entity,
    events::attributes::Attributes,
    parser::{ElementParser, Parser},
};

use super::{input::Input, limits};

/// The longest reference that is resolved, `&#x0010FFFF;`.
const REFERENCE_BYTES: usize = 12;

/// Recovery looks ahead, which without a bound would take quadratic time on a file that is all stray brackets.
const RESCAN_BYTES: usize = 256 << 20;

pub(super) enum Token<'a> {
    Start(Tag<'a>),
    /// The local name.
    End(&'a str),
    /// A piece of text, still escaped.
    Text(&'a str),
    /// A piece of a CDATA section.
    Verbatim(&'a str),
    /// `<?xml …?>`.
    Declaration,
    /// A `<` that starts no markup.
    Stray,
    /// The input ended inside markup, or a tag was past the limit.
    Cut(&'static str),
    Eof,
}

pub(super) struct Tag<'a> {
    /// Without its namespace prefix.
    pub(super) name: &'a str,
    /// All between the angle brackets, but for a final slash.
    pub(super) content: &'a str,
    pub(super) is_empty: bool,
    /// Its attributes hold a `<`, or quotes that do not pair up.
    pub(super) is_ill_formed: bool,
    name_length: usize,
}

impl<'a> Tag<'a> {
    #[inline]
    fn new(inside: &'a str, is_ill_formed: bool) -> Self {
        let content = inside.strip_suffix('/').unwrap_or(inside);
        let (name, name_length) = local_name(content);
        Self { name, content, is_empty: content.len() < inside.len(), is_ill_formed, name_length }
    }

    /// Calls `visit` with each key and its value, still escaped. False if some could not be read.
    #[inline]
    pub(super) fn each_attribute(&self, mut visit: impl FnMut(&'a str, &'a str)) -> bool {
        // quick-xml looks at every byte of a value, and most of a report is names. So `key="value"` is split here.
        let (mut position, mut sound) = (self.name_length, true);
        while let Some((key, value, length)) = plain_attribute(&self.content[position..]) {
            visit(key, value);
            position += length;
        }
        if position == self.content.len() {
            return true;
        }
        for attribute in Attributes::new(self.content, position).with_checks(false) {
            match attribute.map(|attribute| (attribute.key.0, attribute.value)) {
                Ok((key, Cow::Borrowed(value))) => visit(key, value),
                _ => sound = false,
            }
        }
        sound
    }

    pub(super) fn attribute(&self, wanted: &str) -> Option<Cow<'a, str>> {
        let mut found = None;
        self.each_attribute(|key, value| found = found.or((key == wanted).then_some(value)));
        found.map(|value| unescape(value, &mut false))
    }
}

/// The key and value of the ` key="value"` that `text` starts with, and its length.
#[inline]
pub(super) fn plain_attribute(text: &str) -> Option<(&str, &str, usize)> {
    let text = text.strip_prefix(' ')?;
    let (key, rest) = text.split_at(text.bytes().position(|byte| !byte.is_ascii_alphabetic()).filter(|&end| end > 0)?);
    let rest = rest.strip_prefix("=\"")?;
    let value = &rest[..memchr(b'"', rest.as_bytes())?];
    Some((key, value, key.len() + value.len() + r#" ="""#.len()))
}

/// The name at the start of a tag without its prefix, and its length with the prefix.
#[inline]
fn local_name(content: &str) -> (&str, usize) {
    let mut start = 0;
    for (index, byte) in content.bytes().enumerate() {
        match byte {
            b':' => start = index + 1,
            ..=b' ' => return (&content[start..index], index),
            _ => {}
        }
    }
    (&content[start..], content.len())
}

pub(super) struct Scanner<'i, 'a> {
    input: &'i mut Input<'a>,
    in_cdata: bool,
    /// Bytes that were looked at again, because a tag had a `<` in it.
    rescanned: usize,
}

impl<'i, 'a> Scanner<'i, 'a> {
    pub(super) fn new(input: &'i mut Input<'a>) -> Self {
        Self { input, in_cdata: false, rescanned: 0 }
    }

    pub(super) fn line(&self) -> u64 {
        self.input.line()
    }

    pub(super) fn offset(&self) -> u64 {
        self.input.offset()
    }

    /// Lets `read` take markup off the front for as long as it can. It gives the length of what it has read.
    #[inline]
    pub(super) fn skip_while(&mut self, mut read: impl FnMut(&str) -> Option<usize>) {
        while !self.in_cdata
            && let Some(length) = read(self.input.rest())
        {
            self.input.take(length);
        }
    }

    /// White space before the next token is skipped unless `keep_space` is set.
    #[inline]
    pub(super) fn next(&mut self, keep_space: bool) -> Token<'_> {
        loop {
            if self.in_cdata {
                return self.cdata();
            }
            if !keep_space {
                let spaces = self.input.rest().bytes().take_while(u8::is_ascii_whitespace).count();
                self.input.take(spaces);
            }
            self.input.want(2 * REFERENCE_BYTES);
            let rest = self.input.rest();
            let (terminator, cut) = match rest.as_bytes() {
                [] => return Token::Eof,
                [b'<', b'/' | b'_' | b'a'..=b'z' | b'A'..=b'Z', ..] => return self.tag(),
                [b'<'] => return Token::Cut("inside a tag"),
                [b'<', ..] if rest.starts_with("<![CDATA[") => {
                    self.input.take("<![CDATA[".len());
                    self.in_cdata = true;
                    continue;
                }
                [b'<', ..] if rest.starts_with("<!--") => ("-->", "inside a comment"),
                [b'<', ..] if rest.starts_with("<?xml ") => {
                    return if self.skip_past(">") { Token::Declaration } else { Token::Cut("inside a declaration") };
                }
                // Each declaration within a DOCTYPE is skipped by itself, so none is ever acted on.
                [b'<', b'?', b'a'..=b'z' | b'A'..=b'Z', ..] | [b'<', b'!', b'A'..=b'Z' | b'd', ..] => {
                    (">", "inside a declaration")
                }
                [b'<', ..] => {
                    self.input.take(1);
                    return Token::Stray;
                }
                _ => return self.text(),
            };
            if !self.skip_past(terminator) {
                return Token::Cut(cut);
            }
        }
    }

    fn text(&mut self) -> Token<'_> {
        let rest = self.input.rest().as_bytes();
        let length = memchr(b'<', rest).unwrap_or_else(|| {
            // A reference that the window's end may have split waits for the next piece.
            let tail = rest.len().saturating_sub(REFERENCE_BYTES).max(1);
            memchr::memrchr(b'&', &rest[tail..]).map_or(rest.len(), |index| tail + index)
        });
        Token::Text(self.input.take(length))
    }

    fn cdata(&mut self) -> Token<'_> {
        self.input.want(8);
        let rest = self.input.rest();
        if let Some(length) = memmem::find(rest.as_bytes(), b"]]>") {
            self.in_cdata = false;
            return Token::Verbatim(&self.input.take(length + 3)[..length]);
        }
        match rest.floor_char_boundary(rest.len().saturating_sub(2)) {
            0 => Token::Cut("inside a CDATA section"),
            length => Token::Verbatim(self.input.take(length)),
        }
    }

    fn skip_past(&mut self, terminator: &str) -> bool {
        loop {
            let rest = self.input.rest();
            if let Some(index) = memmem::find(rest.as_bytes(), terminator.as_bytes()) {
                self.input.take(index + terminator.len());
                return true;
            }
            self.input.take(rest.floor_char_boundary(rest.len().saturating_sub(terminator.len())));
            if !self.input.fill() {
                return false;
            }
        }
    }

    #[inline]
    fn tag(&mut self) -> Token<'_> {
        // Nearly every tag ends at its first `>`, before any `<`, and has paired double quotes only.
        let rest = &self.input.rest().as_bytes()[1..];
        let plain_end = memchr::memchr3(b'>', b'<', b'\'', rest).filter(|&end| {
            rest[end] == b'>' && rest[..end].iter().fold(0, |odd, &byte| odd ^ u8::from(byte == b'"')) == 0
        });
        let (end, is_ill_formed) = match plain_end.map_or_else(|| self.find_tag_end(), |end| Ok((end + 1, false))) {
            Ok(found) => found,
            Err(token) => return token,
        };
        let inside = &self.input.take(end + 1)[1..end];
        match inside.strip_prefix('/') {
            Some(name) => Token::End(local_name(name).0),
            None => Token::Start(Tag::new(inside, is_ill_formed)),
        }
    }

    /// The index of the tag's `>`, and whether the tag is ill-formed.
    fn find_tag_end(&mut self) -> Result<(usize, bool), Token<'static>> {
        let (mut parser, mut searched) = (ElementParser::default(), 1);
        loop {
            let rest = self.input.rest();
            let end = parser.feed(&rest.as_bytes()[searched..]).map(|index| searched + index);
            let inside = &rest[1..end.unwrap_or(rest.len())];
            let has_bracket = memchr(b'<', &inside.as_bytes()[searched - 1..]).is_some();
            self.rescanned += if has_bracket { inside.len() } else { 0 };
            if self.rescanned > RESCAN_BYTES {
                return Err(Token::Cut("where too many `<` are not escaped"));
            }
            if has_bracket && !is_plausible_tag(inside, end.is_some()) {
                // An unescaped quote has thrown the count off, or this is no tag at all.
                let first = inside.match_indices('>').map(|(index, _)| index).find(|&index| {
                    inside[..index].trim_end_matches([' ', '/']).ends_with(['"', '\'']) && inside[..index].contains('=')
                });
                let before_next_tag = first.filter(|&index| !inside[..index].contains("</"));
                return before_next_tag.map(|index| (index + 1, true)).ok_or_else(|| {
                    self.input.take(1);
                    Token::Stray
                });
            }
            if let Some(end) = end {
                return Ok((end, memchr(b'<', inside.as_bytes()).is_some()));
            }
            searched = rest.len();
            if searched > limits::TAG_BYTES {
                return Err(Token::Cut("at a tag longer than the limit of 32 MiB"));
            }
            if !self.input.fill() {
                return Err(Token::Cut("inside a tag"));
            }
        }
    }
}

/// Whether every `<` lies within the value of a sound attribute. The last attribute of a part may be incomplete.
fn is_plausible_tag(inside: &str, is_whole: bool) -> bool {
    use quick_xml::events::attributes::AttrError::ExpectedQuote;

    let tag = Tag::new(inside, false);
    !inside[..tag.name_length].contains('<')
        && Attributes::new(tag.content, tag.name_length).with_checks(false).all(|attribute| match attribute {
            Ok(attribute) => !attribute.key.0.contains(['<', '>', '"']),
            Err(error) => !is_whole && matches!(error, ExpectedQuote(..)),
        })
}

/// Resolves references. An `&` that starts none stays as it is, and sets `stray`.
#[inline]
pub(super) fn unescape<'a>(text: &'a str, stray: &mut bool) -> Cow<'a, str> {
    let Some(mut index) = memchr(b'&', text.as_bytes()) else { return text.into() };
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    loop {
        plain.push_str(&rest[..index]);
        rest = &rest[index + 1..];
        if let Some((c, end)) = reference_at(rest) {
            plain.push(c);
            rest = &rest[end + 1..];
        } else {
            plain.push('&');
            *stray = true;
        }
        match memchr(b'&', rest.as_bytes()) {
            Some(next) => index = next,
            None => return (plain + rest).into(),
        }
    }
}

/// The character that `text` starts with a reference to, less its `&`, and the place of the `;`.
#[inline]
fn reference_at(text: &str) -> Option<(char, usize)> {
    // Test names are full of quotes, and Go's reports of these newlines.
    match text.as_bytes() {
        [b'q', b'u', b'o', b't', b';', ..] => Some(('"', 4)),
        [b'#', b'3', b'4', b';', ..] => Some(('"', 3)),
        [b'#', b'x', b'A', b';', ..] => Some(('\n', 3)),
        bytes => {
            let end = bytes.iter().take(REFERENCE_BYTES).position(|byte| *byte == b';')?;
            Some((resolve(&text[..end])?, end))
        }
    }
}

fn resolve(reference: &str) -> Option<char> {
    let code = match reference.as_bytes() {
        [b'#', b'x' | b'X', ..] => u32::from_str_radix(&reference[2..], 16).ok()?,
        [b'#', ..] => reference[1..].parse().ok()?,
        _ => return resolve_xml_entity(reference)?.chars().next(),
    };
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}
