//! Stores that were written in each format version open whole. `tests/fixtures/README.md` says
//! what they hold.

use std::path::{Path, PathBuf};

use crate::support::*;

const TOKEN: [(&str, &str); 1] = [("A2A_BEARER_TOKEN", "fixture")];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

/// Fills an empty place with the fixture of format 1.
pub fn format_1(place: &Place) {
    match &place.database {
        Some(postgres) => drop(postgres.psql(&["-f", fixture("format-1.sql").to_str().unwrap()])),
        None => drop(std::fs::copy(fixture("format-1.db"), &place.name).unwrap()),
    }
}

pub async fn opens_whole(place: &Place) {
    let expected = match place.database {
        Some(_) => "format-1.sql.json",
        None => "format-1.db.json",
    };
    let expected: Value =
        serde_json::from_slice(&std::fs::read(fixture(expected)).unwrap()).unwrap();
    let server = Process::probe(&place.name, &TOKEN);
    let agent = server.bearer("fixture");
    let [settled @ .., running] = items(&expected) else {
        panic!("no tasks")
    };
    for task in settled {
        assert_eq!(agent.get(task).await, *task);
    }
    assert_eq!(status_text(&agent.settled(running).await), "10 plus what?");
    assert_eq!(
        agent.call("ListTasks", json!({})).await["totalSize"],
        settled.len() + 1
    );

    let [first, .., question, flow] = settled else {
        panic!("too few tasks")
    };
    let remembered = output(&agent.send(following(first, "transcript")).await);
    assert!(
        remembered.starts_with("so far|anchored|note x|a2a_")
            && remembered.contains("|stream|one two three|"),
        "{remembered}"
    );
    assert_eq!(
        output(&agent.send(answering(question, "Oslo")).await),
        "Weather in Oslo"
    );
    assert_eq!(
        output(&agent.send(answering(flow, "1")).await),
        "double,add,inc,42 for bearer"
    );
    #[cfg(feature = "push")]
    assert_eq!(
        agent
            .call(
                "ListTaskPushNotificationConfigs",
                json!({ "taskId": first["id"] })
            )
            .await["configs"][0]["id"],
        "hook"
    );
}

on_every_database!(format_1_opens_whole);

async fn format_1_opens_whole(place: Place) {
    format_1(&place);
    opens_whole(&place).await;
}

/// The kinds of entry that the probe never writes.
#[test]
fn every_kind_of_entry_of_format_1_reads_and_writes_back() {
    for line in std::fs::read_to_string(fixture("format-1-entries.jsonl"))
        .unwrap()
        .lines()
    {
        let record: a2a_runtime::store::Record = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), line);
        assert!(line.starts_with(&format!("{{\"{}\":", record.kind())));
    }
}
