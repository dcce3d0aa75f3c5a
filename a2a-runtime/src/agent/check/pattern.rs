//! The regular expressions of `pattern` and `patternProperties`.
//!
//! regex-lite reads `\d` and `\w` as ASCII, as JSON Schema does, and builds in a fraction of the
//! time of regex. It lacks classes such as `\p{L}`, so those are written out as ranges.

use std::fmt::Write;

use regex_lite::Regex;
use regex_syntax::ast::{self, Ast, ClassSetItem, ClassUnicode};
use regex_syntax::hir::{Class, HirKind};

pub(super) fn compile(pattern: &str) -> Result<Regex, String> {
    let tree = ast::parse::Parser::new()
        .parse(pattern)
        .map_err(|error| error.kind().to_string())?;
    let Ok(classes) = ast::visit(&tree, UnicodeClasses::default());

    let mut plain = pattern.to_owned();
    // From the back, so that the offsets of the others still hold.
    for class in classes.iter().rev() {
        let ranges = ranges_of(&pattern[class.place.clone()])?;
        if class.is_in_brackets {
            plain.replace_range(class.place.clone(), &ranges);
        } else {
            plain.replace_range(class.place.clone(), &format!("[{ranges}]"));
        }
    }
    Regex::new(&plain).map_err(|error| error.to_string())
}

/// A class such as `\p{L}` in the form `\x{41}-\x{5a}\x{61}-…`.
fn ranges_of(class: &str) -> Result<String, String> {
    let unknown = || format!("the class {class} is not known");
    let parsed = regex_syntax::parse(class).map_err(|_| unknown())?;
    match parsed.kind() {
        HirKind::Class(Class::Unicode(set)) => {
            let mut ranges = String::new();
            for range in set.ranges() {
                let start = u32::from(range.start());
                let end = u32::from(range.end());
                let _ = write!(ranges, r"\x{{{start:x}}}-\x{{{end:x}}}");
            }
            Ok(ranges)
        }
        // A class with one member, such as `\p{Zl}`.
        HirKind::Literal(letter) => Ok(String::from_utf8_lossy(&letter.0).into_owned()),
        _ => Err(unknown()),
    }
}

struct FoundClass {
    place: std::ops::Range<usize>,
    is_in_brackets: bool,
}

/// Finds each `\p{..}` and `\P{..}`, from left to right.
#[derive(Default)]
struct UnicodeClasses(Vec<FoundClass>);

impl UnicodeClasses {
    fn add(&mut self, class: &ClassUnicode, is_in_brackets: bool) {
        self.0.push(FoundClass {
            place: class.span.start.offset..class.span.end.offset,
            is_in_brackets,
        });
    }
}

impl ast::Visitor for UnicodeClasses {
    type Output = Vec<FoundClass>;
    type Err = std::convert::Infallible;

    fn finish(self) -> Result<Self::Output, Self::Err> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Self::Err> {
        if let Ast::ClassUnicode(class) = node {
            self.add(class, false);
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        if let ClassSetItem::Unicode(class) = item {
            self.add(class, true);
        }
        Ok(())
    }
}
