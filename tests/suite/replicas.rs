//! Several processes on one PostgreSQL.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

/// Waits until this many replicas have each gone on renewing its lease for some seconds more.
async fn leases_renewed(place: &Place, replicas: i64, seconds: i64) {
    let latest = place.number("SELECT max(expires) FROM a2a_replicas");
    let goal = latest + seconds * 1_000_000;
    let renewed = format!("SELECT count(*) FROM a2a_replicas WHERE expires >= {goal}");
    eventually("the leases are renewed", async || {
        (place.number(&renewed) == replicas).then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn any_replica_serves_any_task() {
    let place = Place::postgres();
    let a = Process::probe(&place.name, &[]);
    let mut on_a = a.stream(says("hang")).await;
    let hanging = on_a.next().await.unwrap()["task"].take();
    let b = Process::probe(&place.name, &[]);

    let asked = a.say("ask").await;
    let mut watching = a.subscribe(&asked).await;
    assert_eq!(
        output(&b.send(answering(&asked, "Oslo")).await),
        "Weather in Oslo"
    );
    assert_eq!(assembled(&watching.rest().await), "Weather in Oslo");
    assert_eq!(
        output(&a.send(following(&asked, "recall")).await),
        "ask|Oslo"
    );

    let counting = a.begin(says("count 300 5")).await;
    let events = b.subscribe(&counting).await.rest().await;
    assert_eq!(assembled(&events[..events.len() - 2]), counted(300));

    let message = says("sleep 200");
    let copies = join_all([&a, &b, &a, &b].map(|replica| replica.send(message.clone()))).await;
    assert!(copies.iter().all(|task| *task == copies[0]));

    let busy = a.begin(says("count 100000000")).await;
    assert_eq!(state(&b.cancel(&busy).await["result"]), "CANCELED");

    // B judges the others once it has held its own lease for 4 s, and must then spare A's task.
    leases_renewed(&place, 2, 5).await;
    assert_eq!(state(&b.cancel(&hanging).await["result"]), "CANCELED");
    assert_eq!(last_state(&on_a.rest().await), "CANCELED");
    crate::properties::check_races(&[&a, &b]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn replicas_can_start_together_and_refuse_a_newer_format() {
    let place = Place::postgres();
    let replicas = join_all([(); 5].map(|()| place.probe())).await;
    let task = replicas[0].say("hi").await;
    assert_eq!(replicas[4].get(&task).await, task);
    place
        .database
        .as_ref()
        .unwrap()
        .query("UPDATE a2a_format SET version = 99");
    let refused = refusal(
        a2a_runtime::serve(Probe::default())
            .store(place.name.replace("postgres@", "postgres:hunter2@")),
    )
    .await;
    assert_has(&refused, "format version 99");
    assert_lacks(&refused, "hunter2");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_lost_notification_loses_nothing() {
    let place = Place::postgres();
    let (a, b) = (place.probe().await, place.probe().await);
    let database = place.database.as_ref().unwrap();
    database.query(
        &database
            .query("SELECT pg_get_functiondef('a2a_append'::regproc)")
            .replace("pg_notify('a2a'", "pg_notify('nobody'"),
    );
    let task = a.begin(says("count 20 50")).await;
    assert_eq!(
        assembled(&b.subscribe(&task).await.rest().await),
        counted(20)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_paused_replica_is_replaced_and_can_write_nothing_more() {
    let place = Place::postgres();
    let (paused, other) = (
        Process::probe(&place.name, &[]),
        Process::probe(&place.name, &[]),
    );
    let mut stream = paused.stream(says("count 100000 20")).await;
    let plain = stream.next().await.unwrap()["task"].take();
    let flow = paused
        .begin(for_skill("sum", json!({ "first": 1, "pause": 1500 })))
        .await;
    paused.signal("STOP");
    let since = std::time::Instant::now();
    let (failed, resumed) = (other.settled(&plain).await, other.settled(&flow).await);
    println!("replaced after {:?}", since.elapsed());
    assert_eq!(
        (state(&failed), &*status_text(&resumed), &*output(&resumed)),
        ("FAILED", "2 plus what?", "double,")
    );

    paused.signal("CONT");
    let events = stream.rest().await;
    match events.last().unwrap().get("error") {
        // The pause fell within a commit, which the replica then treats as failed.
        Some(error) => {
            assert_has(error, "ask for it again");
            assert!(output(&failed).starts_with(&assembled(&events)));
        }
        None => assert_eq!(
            (last_state(&events), assembled(&events)),
            ("FAILED", output(&failed))
        ),
    }
    // By now the step that was paused has ended, and has tried to record itself.
    leases_renewed(&place, 2, 3).await;
    assert_eq!(
        (paused.get(&plain).await, paused.get(&flow).await),
        (failed, resumed)
    );
    assert_eq!(
        state(&paused.send(answering(&flow, "1")).await),
        "COMPLETED"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_outage_is_retryable_and_fails_no_task_that_only_waited_for_it() {
    let place = Place::postgres();
    let (database, a, b) = (
        place.database.as_ref().unwrap(),
        place.probe().await,
        place.probe().await,
    );
    let (silent, message) = (a.begin(says("sleep 19000")).await, says("hello"));
    database.stop();
    for (method, params) in [
        ("SendMessage", json!({ "message": message })),
        ("GetTask", json!({ "id": silent["id"] })),
    ] {
        let response = b.try_call(method, params).await.unwrap();
        assert!(response.status() == 503 && response.headers().contains_key("retry-after"));
    }
    assert_eq!(
        (b.fetch("/health").await.status().as_u16(), b.calls()),
        (503, 0)
    );
    // The outage lasts longer than a lease.
    pause(11_000).await;
    database.resume();
    eventually("service returns", async || {
        (b.fetch("/health").await.status() == 200).then_some(())
    })
    .await;
    assert_eq!(output(&b.send(message).await), "hello");
    assert_eq!(output(&b.settled(&silent).await), "finally");
}

#[cfg(feature = "push")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn each_webhook_has_one_sender() {
    let place = Place::postgres();
    let replicas = [(); 3].map(|()| Process::probe(&place.name, &[]));
    let watch = async |number: usize| {
        let receiver = crate::push::Receiver::start(number % 2).await;
        let params = crate::push::watched(says("ask"), json!({ "url": receiver.url }));
        let task = replicas[number % 3].call("SendMessage", params).await["task"].take();
        replicas[0].settled(&task).await;
        replicas[(number + 1) % 3]
            .send(answering(&task, "Oslo"))
            .await;
        assert_eq!(
            receiver.told().await,
            [
                "WORKING",
                "INPUT_REQUIRED",
                "WORKING",
                "Weather in Oslo",
                "COMPLETED"
            ]
        );
    };
    join_all((0..30).map(watch)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and openssl"]
async fn tls_is_used_and_verified_as_the_url_says() {
    let (place, ours, other) = (
        Place::postgres(),
        tempfile::tempdir().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let database = place.database.as_ref().unwrap();
    let server = |host: &str, query: &str| {
        a2a_runtime::serve(Probe::default())
            .store(format!("{}?{query}", place.name.replace("127.0.0.1", host)))
    };
    assert_has(refusal(server("localhost", "sslmode=require")).await, "TLS");
    let (certificate_file, key) = certificate(ours.path());
    database.serve_tls(&certificate_file, &key);

    let verifying =
        |root: &std::path::Path| format!("sslmode=verify-full&sslrootcert={}", root.display());
    for query in [
        "",
        "sslmode=require&application_name=a%20b",
        &verifying(&certificate_file),
    ] {
        assert_eq!(
            output(&start(server("localhost", query)).await.say("hi").await),
            "hi"
        );
    }
    assert_eq!(database.query("SELECT bool_and(ssl) FROM pg_stat_ssl"), "t");
    for (host, query) in [
        ("127.0.0.1", verifying(&certificate_file)),
        ("localhost", verifying(&certificate(other.path()).0)),
        ("localhost", "sslmode=verify-full".into()),
    ] {
        assert_has(refusal(server(host, &query)).await, "certificate");
    }
}

/// Sends a message to random replicas until one stream reaches the end of its turn. Returns what
/// each stream saw.
async fn insist(wires: &Mutex<Vec<Wire>>, random: &mut StdRng, message: Value) -> Vec<Vec<Value>> {
    let mut streams = Vec::new();
    for _ in 0..2000 {
        let wire = wires.lock().unwrap()[random.random_range(0..3)].clone();
        let mut events = Vec::new();
        let read = async {
            let response = wire
                .try_call("SendStreamingMessage", json!({ "message": message }))
                .await
                .ok()?;
            let mut stream = Sse::new(response);
            loop {
                events.push(
                    stream
                        .next()
                        .await
                        .filter(|event| event.get("error").is_none())?,
                );
            }
        };
        let _: Result<Option<()>, _> = tokio::time::timeout(Duration::from_secs(3), read).await;
        let is_whole = events.last().is_some_and(|last| {
            last.get("statusUpdate")
                .is_some_and(|update| state(update) != "WORKING")
        });
        streams.push(events);
        if is_whole {
            return streams;
        }
        pause(100).await;
    }
    panic!("the turn never ended: {message}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_is_paused_during_a_commit_starts_no_further_step() {
    let place = Place::postgres();
    let steps = tempfile::NamedTempFile::new().unwrap();
    let variables = [("PROBE_STEPS", steps.path().to_str().unwrap())];
    let [paused, other] = [(); 2].map(|()| Process::probe(&place.name, &variables));
    place.execute(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN PERFORM pg_sleep(3); RETURN new; END $$;
         CREATE TRIGGER linger BEFORE INSERT ON a2a_entries FOR EACH ROW
         WHEN (new.kind = 'step' AND new.body LIKE '%\"add\"%') EXECUTE FUNCTION linger()",
    );
    let task = paused.send(for_skill("sum", json!({ "first": 1 }))).await;
    paused.begin(answering(&task, "1")).await;
    eventually("the step is being committed", async || {
        let lingering = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        (place.number(lingering) == 1).then_some(())
    })
    .await;
    paused.signal("STOP");
    assert_eq!(state(&other.settled(&task).await), "COMPLETED");

    paused.signal("CONT");
    paused.logs("a commit failed").await;
    let runs = std::fs::read_to_string(&steps).unwrap();
    assert_eq!(runs.matches(" inc ").count(), 1, "{runs}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn flows_survive_kills_a_pause_and_a_database_restart() {
    let (place, folder, flows) = (
        Place::postgres(),
        tempfile::tempdir().unwrap(),
        scaled(1000) as u64,
    );
    let (database, steps) = (
        place.database.as_ref().unwrap(),
        folder.path().join("steps"),
    );
    let replica =
        || Process::try_probe(&place.name, &[("PROBE_STEPS", steps.to_str().unwrap())]).unwrap();
    let mut replicas = [(); 3].map(|()| replica());
    let wires = Mutex::new(
        replicas
            .iter()
            .map(|replica| replica.wire.clone())
            .collect::<Vec<_>>(),
    );
    let faults_are_over = AtomicBool::new(false);

    let faults = async {
        let mut random = StdRng::seed_from_u64(6);
        for round in 0..8 + scaled(10) {
            pause(random.random_range(500..1500)).await;
            let victim = random.random_range(0..3);
            if round == 2 {
                replicas[victim].signal("STOP");
                pause(13_000).await;
                replicas[victim].signal("CONT");
            } else if round == 5 {
                tokio::task::block_in_place(|| (database.stop(), database.resume()));
            } else {
                replicas[victim].kill();
                replicas[victim] = tokio::task::block_in_place(replica);
                wires.lock().unwrap()[victim] = replicas[victim].wire.clone();
            }
        }
        faults_are_over.store(true, Ordering::SeqCst);
    };
    let dialogue = async |number: u64| {
        // Spread over the time of the faults.
        let start = tokio::time::Instant::now()
            + Duration::from_millis(number * (22_000 + 1000 * scaled(10) as u64) / flows);
        while tokio::time::Instant::now() < start && !faults_are_over.load(Ordering::SeqCst) {
            pause(50).await;
        }
        let mut random = StdRng::seed_from_u64(number);
        let first = insist(
            &wires,
            &mut random,
            for_skill("sum", json!({ "first": number, "pause": 400 })),
        )
        .await;
        let task = first.last().unwrap()[0]["task"].clone();
        let second = insist(&wires, &mut random, answering(&task, "7")).await;
        for streams in [&first, &second] {
            assert!(
                streams
                    .iter()
                    .all(|seen| streams.last().unwrap().starts_with(seen)),
                "a gap in {streams:?}"
            );
        }
        (number, task)
    };
    let (tasks, ()) = tokio::join!(
        stream::iter(0..flows)
            .map(dialogue)
            .buffer_unordered(1000)
            .collect::<Vec<_>>(),
        faults
    );

    for (number, task) in &tasks {
        let task = replicas[0].get(task).await;
        assert_eq!(
            (state(&task), output(&task)),
            (
                "COMPLETED",
                format!("double,add,inc,{} for anyone", number * 2 + 8)
            )
        );
    }
    assert_eq!(
        database.query("SELECT count(*) FROM a2a_tasks"),
        flows.to_string()
    );
    let recorded = database
        .query("SELECT task_id || ' ' || (body::json #>> '{step,name}'), at FROM a2a_entries WHERE kind = 'step'");
    assert_eq!(recorded.lines().count() as u64, 3 * flows);
    let recorded: HashMap<_, _> = recorded
        .lines()
        .map(|line| line.split_once('|').unwrap())
        .collect();
    let runs = std::fs::read_to_string(&steps).unwrap();
    for run in runs.lines().map(|line| line.split(' ').collect::<Vec<_>>()) {
        assert!(
            run[3] <= recorded[&*run[..2].join(" ")],
            "{run:?} ran after it was recorded"
        );
    }
    let resumed: u64 = database
        .query("SELECT count(*) FROM a2a_entries WHERE kind = 'resumed'")
        .parse()
        .unwrap();
    println!(
        "{flows} flows, {resumed} resumptions, {} unrecorded steps ran again",
        runs.lines().count() as u64 - 3 * flows
    );
    assert!(resumed > 0);
}
