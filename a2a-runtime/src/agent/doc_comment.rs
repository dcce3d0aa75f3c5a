//! Descriptions from doc comments.

/// Joins the lines of each paragraph, as rustdoc would. Lists, tables and code keep their lines.
pub(crate) fn to_prose(doc_attributes: &[&str]) -> String {
    let mut prose = String::new();
    let mut follows_blank_line = false;
    let mut is_in_code = false;
    for line in doc_attributes.iter().flat_map(|text| text.split('\n')) {
        let line = line.trim();
        if line.is_empty() {
            follows_blank_line = true;
            continue;
        }
        let is_fence = line.starts_with("```");
        let separator = if prose.is_empty() {
            ""
        } else if follows_blank_line {
            "\n\n"
        } else if is_in_code || is_fence || starts_an_item(line) {
            "\n"
        } else {
            " "
        };
        prose.push_str(separator);
        prose.push_str(line);
        follows_blank_line = false;
        if is_fence {
            is_in_code = !is_in_code;
        }
    }
    prose
}

/// Whether a line is an item of a list, a heading or a row of a table.
fn starts_an_item(line: &str) -> bool {
    let is_numbered = line
        .split_once(". ")
        .is_some_and(|(number, _)| number.parse::<u8>().is_ok());
    is_numbered || line.starts_with(['-', '*', '#', '|'])
}
