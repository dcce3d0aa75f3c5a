//! Order and timers hold on machines whose clock is wrong. libfaketime sets a process's clock.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::shop::Shop;
use crate::support::*;

/// A system clock for processes, which a test can set.
struct FakeClock(TempDir);

impl FakeClock {
    fn new(offset: &str) -> Self {
        let clock = Self(TempDir::new().unwrap());
        clock.set(offset);
        clock
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("offset")
    }

    fn set(&self, offset: &str) {
        let draft = self.0.path().join("draft");
        std::fs::write(&draft, offset).unwrap();
        std::fs::rename(draft, self.file()).unwrap();
    }

    /// Starts a process with the variables that put it on this clock.
    fn start(&self, start: impl FnOnce(&[(&str, &str)]) -> Process) -> Process {
        let architecture = std::env::consts::ARCH;
        let library = format!("/usr/lib/{architecture}-linux-gnu/faketime/libfaketimeMT.so.1");
        assert!(std::fs::exists(&library).unwrap(), "install libfaketime");
        let file = self.file();
        let variables = [
            ("LD_PRELOAD", &*library),
            ("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap()),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ];
        start(&variables)
    }

    fn probe(&self, place: &Place) -> Process {
        self.start(|variables| Process::probe(&place.name, variables))
    }

    /// The shop, which deletes a conversation that has been idle for a second.
    fn shop(&self, shop: &Shop) -> Process {
        let retention = [("PROBE_RETENTION_MS", "1000")];
        self.start(|variables| shop.start("new", &[variables, &retention].concat()))
    }
}

fn millis_between(earlier: &Value, later: &Value) -> i64 {
    let [earlier, later] = [earlier, later].map(|task| {
        let time = task["status"]["timestamp"].clone();
        serde_json::from_value::<a2a_runtime::Timestamp>(time).unwrap()
    });
    (later.0 - earlier.0) / 1000
}

async fn time_goes_on_when_the_clock_steps_back(place: Place) {
    let clock = FakeClock::new("+0");
    let agent = clock.probe(&place);
    #[cfg(feature = "push")]
    let receiver = {
        let receiver = crate::push::Receiver::start(3).await;
        let request = crate::push::watched(says("hi"), json!({ "url": receiver.url }));
        agent.call("SendMessage", request).await;
        agent.logs("a webhook failed").await;
        receiver
    };
    let before = agent.say("one").await;

    clock.set("-1h");
    let after = agent.send(following(&before, "sleep 500")).await;
    assert!(millis_between(&before, &after) >= 490);
    #[cfg(feature = "push")]
    assert_eq!(receiver.told().await, ["WORKING", "hi", "COMPLETED"]);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn time_goes_on_in_memory() {
    time_goes_on_when_the_clock_steps_back(Place::memory()).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn time_goes_on_on_sqlite() {
    time_goes_on_when_the_clock_steps_back(Place::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_restart_an_hour_in_the_past_keeps_the_order_and_knows_a_resend() {
    let place = Place::sqlite();
    let clock = FakeClock::new("+0");
    let message = says("one");
    let first = clock.probe(&place).send(message.clone()).await;

    clock.set("-1h");
    let agent = clock.probe(&place);
    let second = agent.send(following(&first, "sleep 500")).await;
    assert!(millis_between(&first, &second) >= 490);
    let recalled = agent.send(following(&first, "recall")).await;
    assert_eq!(output(&recalled), "one|sleep 500");
    assert_eq!(agent.send(message).await["id"], first["id"]);
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL and libfaketime"]
async fn replicas_whose_clocks_differ_keep_turns_in_order() {
    let place = Place::postgres();
    let clocks = ["+0", "-30", "+1h"].map(FakeClock::new);
    let replicas = [0, 1, 2].map(|number| clocks[number].probe(&place));
    let first = replicas[0].say("0").await;
    let mut last = first.clone();
    for turn in 1..9 {
        last = replicas[turn % 3]
            .send(following(&first, &turn.to_string()))
            .await;
    }
    let recalled = replicas[1].send(following(&first, "recall")).await;
    assert_eq!(output(&recalled), "0|1|2|3|4|5|6|7|8");
    assert!((0..20_000).contains(&millis_between(&first, &last)));
}

/// Sleeps for two seconds by the test's own clock, and is then deleted. `meanwhile` runs once the
/// timer is recorded.
async fn check_timer_and_retention(shop: &Shop, agent: &Wire, meanwhile: impl FnOnce()) {
    let sent = Instant::now();
    let request = for_skill("rest", json!({ "nap": 2000, "works": false }));
    let task = agent.begin(request).await;
    shop.has_logged(&task, "suspended").await;
    meanwhile();

    shop.has_begun("rise", 1).await;
    let slept = sent.elapsed();
    let on_time = Duration::from_secs(2)..Duration::from_secs(20);
    assert!(on_time.contains(&slept), "{slept:?}");
    eventually("the task is deleted", async || {
        (shop.place.number("SELECT count(*) FROM a2a_tasks") == 0).then_some(())
    })
    .await;
    let kept = sent.elapsed();
    assert!(kept < slept + Duration::from_secs(20), "{kept:?}");
    assert!(kept > Duration::from_secs(3), "{kept:?}");
    assert_eq!(shop.work("rise").len(), 1);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn timers_and_retention_go_on_when_the_clock_steps_back() {
    let shop = Shop::on(Place::sqlite());
    let clock = FakeClock::new("+0");
    let agent = clock.shop(&shop);
    check_timer_and_retention(&shop, &agent, || clock.set("-1h")).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL and libfaketime"]
async fn a_timer_holds_between_replicas_whose_clocks_differ() {
    for offsets in [["-30", "+1h"], ["+1h", "-30"]] {
        let shop = Shop::on(Place::postgres());
        let clocks = offsets.map(FakeClock::new);
        let [mut setter, _waker] = clocks.each_ref().map(|clock| clock.shop(&shop));
        let wire = setter.wire.clone();
        check_timer_and_retention(&shop, &wire, || setter.kill()).await;
    }
}
