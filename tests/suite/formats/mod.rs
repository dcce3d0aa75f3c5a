//! Stores that were written in each format version open whole. `tests/fixtures/README.md` says
//! what they hold.

mod entries;
#[cfg(all(feature = "client", feature = "llm", feature = "push"))]
mod format_2;

use std::path::{Path, PathBuf};

use crate::support::*;

const TOKEN: [(&str, &str); 1] = [("A2A_BEARER_TOKEN", "fixture")];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

/// The name of a fixture's file for this kind of database.
fn file_for(place: &Place, name: &str) -> String {
    match place.database {
        Some(_) => format!("{name}.sql"),
        None => format!("{name}.db"),
    }
}

fn fill(place: &Place, name: &str) {
    let file = fixture(&file_for(place, name));
    match &place.database {
        Some(postgres) => drop(postgres.psql(&["-f", file.to_str().unwrap()])),
        None => drop(std::fs::copy(file, &place.name).unwrap()),
    }
}

fn expected_of(place: &Place, name: &str) -> Value {
    let file = fixture(&format!("{}.json", file_for(place, name)));
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// Fills an empty place with the fixture of format 1.
pub fn format_1(place: &Place) {
    fill(place, "format-1");
}

pub async fn opens_whole(place: &Place) {
    let expected = expected_of(place, "format-1");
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

on_every_database!(
    format_1_opens_whole,
    flows_of_format_1_go_on_with_the_same_keys
);

async fn format_1_opens_whole(place: Place) {
    format_1(&place);
    opens_whole(&place).await;
}

async fn flows_of_format_1_go_on_with_the_same_keys(place: Place) {
    fill(&place, "format-1-flows");
    let expected = expected_of(&place, "format-1-flows");
    let folder = tempfile::tempdir().unwrap();
    let steps = folder.path().join("steps");
    let agent = Process::probe(&place.name, &[("PROBE_STEPS", steps.to_str().unwrap())]);

    agent.begin(answering(&expected["waiting"], "1")).await;
    for (name, result) in [("waiting", "42 for anyone"), ("running", "12 for anyone")] {
        let flow = &expected[name];
        let done = agent.settled(flow).await;
        let artifacts: Vec<_> = items(&done["artifacts"]).iter().map(text_of).collect();
        assert_eq!(artifacts, ["double,", "add,inc,", result]);

        let mut ran = Vec::new();
        for line in std::fs::read_to_string(&steps).unwrap().lines() {
            let words: Vec<_> = line.split(' ').collect();
            if flow["id"] == words[0] {
                assert_eq!(flow["keys"][words[1]], words[2]);
                ran.push(words[1].to_owned());
            }
        }
        assert_eq!(ran, ["add", "inc"]);
    }
}
