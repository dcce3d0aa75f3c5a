//! The JSON form of each kind of entry.

use a2a_runtime::store::Record;

use super::fixture;

fn read(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

fn assert_reads_and_writes_back(name: &str) {
    for line in read(name).lines() {
        let record: Record = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), line);
        assert!(line.starts_with(&format!("{{\"{}\":", record.kind())));
    }
}

/// The kinds of entry that the probe never writes.
#[test]
fn every_kind_of_entry_of_format_1_reads_and_writes_back() {
    assert_reads_and_writes_back("format-1-entries.jsonl");
}

#[test]
fn every_kind_of_entry_of_format_2_reads_and_writes_back() {
    assert_reads_and_writes_back("format-2-entries.jsonl");
}

/// The names that may stand in place of the `?` in this entry, which serde lists in its error.
fn variants(entry: &str) -> Vec<String> {
    let error = serde_json::from_str::<Record>(entry).unwrap_err();
    let error = error.to_string();
    let (_, list) = error.split_once("`?`, expected one of").expect(&error);
    let names = list.split('`').skip(1).step_by(2);
    names.map(String::from).collect()
}

fn written_kinds() -> Vec<String> {
    let mut kinds = variants(r#"{"?":{}}"#);
    kinds.retain(|kind| kind != "unknown" && kind != "omitted");
    kinds.sort();
    kinds
}

#[test]
fn every_kind_and_variant_has_a_line() {
    let lines = read("format-2-entries.jsonl");
    for kind in written_kinds() {
        let start = format!("{{\"{kind}\":");
        let has_line = lines.lines().any(|line| line.starts_with(&start));
        assert!(has_line, "no line has the kind `{kind}`");
    }
    for (kind, field) in [
        ("chat_end", "failure"),
        ("released", "reason"),
        ("remote_call", "progress"),
        ("step", "outcome"),
    ] {
        for variant in variants(&format!(r#"{{"{kind}":{{"{field}":"?"}}}}"#)) {
            let has_line = lines.lines().any(|line| {
                let entry: serde_json::Value = serde_json::from_str(line).unwrap();
                let value = &entry[kind][field];
                *value == variant || value.get(&variant).is_some()
            });
            assert!(has_line, "no `{kind}` has the `{field}` `{variant}`");
        }
    }
}

#[test]
fn the_manual_lists_the_kinds_that_are_written() {
    let page = include_str!("../../../docs/storage.md");
    let (_, table) = page.split_once("| Kind | Holds |").unwrap();
    let mut listed = Vec::new();
    for row in table.trim_start().lines().take_while(|row| !row.is_empty()) {
        let first_cell = row.split('|').nth(1).unwrap();
        listed.extend(first_cell.split('`').skip(1).step_by(2));
    }
    listed.sort();
    assert_eq!(listed, written_kinds());
}
