//! Streamed chunks, which are folded into runs. On SQLite they first pass through its journal.

use std::sync::Arc;

use a2a_runtime::store::{self, Append, LogEntry, Record, Scope, Store, StoreError, TaskInfo};
use a2a_runtime::{Limits, Timestamp};
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

async fn open(place: &Place) -> Arc<dyn Store> {
    store::open(&place.name, &Limits::default()).await.unwrap()
}

fn chunk(text: &str) -> Value {
    json!({ "chunk": { "artifact": "answer-1", "text": text, "append": true } })
}

fn completed() -> Value {
    json!({ "status": { "state": "TASK_STATE_COMPLETED" } })
}

/// A running task, with the entries that the store has accepted.
struct Stream {
    task: Arc<TaskInfo>,
    written: Vec<Arc<LogEntry>>,
}

impl Stream {
    async fn begin(store: &dyn Store) -> Self {
        Self::begin_as(store, "bob").await
    }

    async fn begin_as(store: &dyn Store, owner: &str) -> Self {
        let task = TaskInfo {
            id: uuid::Uuid::new_v4(),
            scope: Scope {
                agent: "probe".into(),
                owner: Some(owner.into()),
            },
            context_id: uuid().into(),
            tape: "tape".into(),
            fixed_tape: false,
            skill: "run".into(),
            created: store.now(),
        };
        let mut stream = Self {
            task: Arc::new(task),
            written: Vec::new(),
        };
        let message = json!({ "message": { "message": says("hi") } });
        stream.write(store, message).await.unwrap();
        stream
    }

    fn append_of(&self, store: &dyn Store, record: Value) -> Append {
        let record = Record::from_json(&record.to_string()).unwrap();
        let entry = LogEntry::new(store.now(), store::Path::default(), record);
        let first = Some(self.written.len() as u64);
        Append::new(self.task.clone(), first, vec![Arc::new(entry)])
    }

    async fn submit(&mut self, store: &dyn Store, append: Append) -> Result<(), StoreError> {
        store.append(append.clone()).await?;
        self.written.extend(append.entries);
        Ok(())
    }

    async fn write(&mut self, store: &dyn Store, record: Value) -> Result<(), StoreError> {
        self.submit(store, self.append_of(store, record)).await
    }

    async fn assert_reads_from(&self, store: &dyn Store, from: usize) {
        let log = store
            .read(&self.task.scope, self.task.id, from as u64)
            .await;
        let entries = log.unwrap().unwrap().entries;
        assert_eq!(entries.len(), self.written.len() - from);
        assert!(entries.is_sorted_by_key(|entry| entry.at));
        for (read, written) in entries.iter().zip(&self.written[from..]) {
            assert_eq!((&read.path, &read.record), (&written.path, &written.record));
        }
    }
}

/// Mostly a token, and now and then something that ends a run.
fn random_append(random: &mut StdRng, store: &dyn Store, stream: &Stream) -> Append {
    let choice = random.random_range(0..400);
    let record = match choice {
        0 => json!({ "note": "between" }),
        1 => json!({ "chunk": { "artifact": "answer-1", "text": "anew", "append": false } }),
        2 => json!({ "chunk": { "artifact": "answer-2", "text": "other", "append": true } }),
        3 => chunk(&"é".repeat(random.random_range(3000..5000))),
        _ => chunk(&["tok ", "\"\n", "🦀", "\0"][choice % 4].repeat(choice % 3)),
    };
    let mut append = stream.append_of(store, record);
    if choice == 4 {
        let path = serde_json::from_str(r#"[["step","talk",1]]"#).unwrap();
        Arc::make_mut(&mut append.entries[0]).path = path;
    }
    append
}

#[tokio::test]
async fn any_mix_of_streams_reads_back_from_any_point_also_after_a_crash() {
    let place = Place::sqlite();
    let store = open(&place).await;
    let mut random = StdRng::seed_from_u64(18);
    let mut streams = join_all((0..12).map(|_| Stream::begin(&*store))).await;
    for round in 1..=400 {
        let mut writes = Vec::new();
        for stream in &mut streams {
            let append = random_append(&mut random, &*store, stream);
            writes.push(stream.submit(&*store, append));
        }
        assert!(join_all(writes).await.iter().all(Result::is_ok));

        let stream = &streams[round % streams.len()];
        let from = random.random_range(0..=stream.written.len());
        stream.assert_reads_from(&*store, from).await;
        if round % 100 == 0 {
            let image = place.crash_image();
            assert!(image.number("SELECT count(*) FROM a2a_journal") > 0);
            let recovered = open(&image).await;
            for stream in &streams {
                stream.assert_reads_from(&*recovered, 0).await;
            }
            recovered.close().await;
        }
        // A purge sweeps the journal.
        if round % 70 == 0 {
            store.queries().purge().await.unwrap();
        }
    }

    store.close().await;
    assert_eq!(place.number("SELECT count(*) FROM a2a_journal"), 0);
    let store = open(&place).await;
    for from in 0..=streams[0].written.len() {
        streams[0].assert_reads_from(&*store, from).await;
    }
}

#[tokio::test]
async fn appends_that_race_with_a_chunk_get_one_number_each() {
    let place = Place::sqlite();
    let store = open(&place).await;
    let mut stream = Stream::begin(&*store).await;
    for round in 0..60 {
        for _ in 0..round % 3 {
            stream.write(&*store, chunk("calm ")).await.unwrap();
        }
        let mut racers = [chunk("one "), chunk("two "), json!({ "note": "three" })]
            .map(|record| stream.append_of(&*store, record));
        racers.rotate_left(round / 3 % 3);
        let outcomes = join_all(racers.clone().map(|append| store.append(append))).await;
        assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
        let winner = outcomes.iter().position(Result::is_ok).unwrap();
        stream.written.extend(racers[winner].entries.clone());
        stream.assert_reads_from(&*store, 0).await;
    }
}

#[tokio::test]
async fn a_fold_that_is_cut_short_loses_nothing() {
    let place = Place::sqlite();
    let store = open(&place).await;
    // By then the fold has already changed the task's length.
    place.refuse_inserts("a2a_entries", "new.kind = 'chunk'");
    let mut stream = Stream::begin(&*store).await;
    for text in ["one ", "two ", "three "] {
        stream.write(&*store, chunk(text)).await.unwrap();
    }
    assert!(stream.write(&*store, completed()).await.is_err());
    stream.write(&*store, chunk("four")).await.unwrap();
    stream.assert_reads_from(&*store, 0).await;

    let image = place.crash_image();
    assert!(store::open(&image.name, &Limits::default()).await.is_err());
    image.allow_inserts("a2a_entries");
    let recovered = open(&image).await;
    stream.write(&*recovered, completed()).await.unwrap();
    stream.assert_reads_from(&*recovered, 0).await;
    let joined = "SELECT count(*) FROM tapes WHERE text = 'one two three four'";
    assert_eq!(image.number(joined), 1);
}

#[tokio::test]
async fn a_chunk_that_cannot_be_stored_fails_alone_and_is_never_read() {
    let place = Place::sqlite();
    let store = open(&place).await;
    place.refuse_inserts("a2a_journal", "new.body LIKE '%poison%'");
    let mut streams = join_all((0..8).map(|_| Stream::begin(&*store))).await;
    for poisoned in [3, 4] {
        let writes = streams.iter_mut().enumerate().map(|(number, stream)| {
            let text = if number == poisoned { "poison" } else { "tok " };
            stream.write(&*store, chunk(text))
        });
        for (number, outcome) in join_all(writes).await.iter().enumerate() {
            assert_eq!(outcome.is_err(), number == poisoned);
        }
    }
    let image = place.crash_image();
    let recovered = open(&image).await;
    for stream in &streams {
        stream.assert_reads_from(&*store, 0).await;
        stream.assert_reads_from(&*recovered, 0).await;
    }
}

#[tokio::test]
async fn a_damaged_run_is_an_error_and_never_part_of_an_answer() {
    let place = Place::sqlite();
    let store = open(&place).await;
    let mut stream = Stream::begin(&*store).await;
    for record in [chunk("é"), chunk("ab"), chunk("c"), completed()] {
        stream.write(&*store, record).await.unwrap();
    }
    let task = &stream.task;
    for bytes in [
        "[]",
        "[2,3]",
        "[1,3,1]",
        "[2,2,2]",
        "[2,1,1]",
        "[2,2,1,0,0]",
        "7",
    ] {
        place.execute(&format!(
            r#"UPDATE a2a_entries SET pieces = '{{"since":1,"bytes":{bytes}}}' WHERE seq = 3"#
        ));
        let whole = store.read(&task.scope, task.id, 0).await;
        let part = store.queries().read_part(&task.scope, task.id, 0).await;
        for read in [whole, part] {
            assert!(matches!(read, Err(StoreError::Damaged(_))), "{bytes}");
        }
    }
}

#[tokio::test]
async fn a_closed_answer_takes_under_twelve_bytes_a_token() {
    const STREAMS: usize = 40;
    const TOKENS: usize = 200;
    const BYTES: &str = "SELECT (page_count - freelist_count) * page_size
                         FROM pragma_page_count, pragma_freelist_count, pragma_page_size";

    let stored_bytes = async |tokens: usize| {
        let place = Place::sqlite();
        let store = open(&place).await;
        let answer = async || {
            let mut stream = Stream::begin(&*store).await;
            for _ in 0..tokens {
                stream.write(&*store, chunk("tok ")).await.unwrap();
            }
            stream.write(&*store, completed()).await.unwrap();
        };
        join_all((0..STREAMS).map(|_| answer())).await;
        place.number(BYTES) as usize
    };
    let for_tokens = stored_bytes(TOKENS).await - stored_bytes(0).await;
    assert!(for_tokens < 12 * STREAMS * TOKENS, "{for_tokens} bytes");
}

#[tokio::test]
async fn a_purge_leaves_no_text_of_an_erased_answer_and_spares_the_one_beside_it() {
    let place = Place::sqlite();
    let store = open(&place).await;
    let mut erased = Stream::begin_as(&*store, "ann").await;
    let mut kept = Stream::begin(&*store).await;
    // Some of the text is folded by then, and some is not.
    for _ in 0..300 {
        let private = erased.write(&*store, chunk("private"));
        tokio::try_join!(private, kept.write(&*store, chunk("kept"))).unwrap();
    }
    erased.write(&*store, completed()).await.unwrap();
    let batch = store
        .queries()
        .erase(&erased.task.scope, Timestamp(0))
        .await;
    assert_eq!(batch.unwrap().deleted, 1);
    assert!(store.queries().purge().await.unwrap());

    kept.assert_reads_from(&*store, 0).await;
    for file in place.folder.as_ref().unwrap().path().read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert_lacks(String::from_utf8_lossy(&bytes), "private");
    }
}

#[tokio::test]
async fn an_answer_that_stalls_reaches_the_view_and_the_journal_empties() {
    let place = Place::sqlite();
    let store = open(&place).await;
    let mut stream = Stream::begin(&*store).await;
    stream.write(&*store, chunk("stalled")).await.unwrap();
    let shown = "SELECT count(*) FROM tapes WHERE text = 'stalled'";
    eventually("a sweep", async || (place.number(shown) == 1).then_some(())).await;
    assert_eq!(place.number("SELECT count(*) FROM a2a_journal"), 0);
    stream.write(&*store, chunk(" no more")).await.unwrap();
    stream.assert_reads_from(&*store, 0).await;
}

#[cfg(feature = "postgres")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn postgres_folds_each_closed_answer_and_reads_the_same_meanwhile() {
    let place = Place::postgres();
    let store = open(&place).await;
    let mut random = StdRng::seed_from_u64(18);
    let mut stream = Stream::begin(&*store).await;
    for chunks in [300, 2500] {
        let mut append = random_append(&mut random, &*store, &stream);
        for _ in 1..chunks {
            let more = random_append(&mut random, &*store, &stream);
            append.entries.extend(more.entries);
        }
        stream.submit(&*store, append).await.unwrap();
        stream.write(&*store, chunk("\u{ffff}0")).await.unwrap();
        stream.write(&*store, chunk("last")).await.unwrap();
        let close = json!({ "close": { "artifact": "answer-1" } });
        stream.write(&*store, close).await.unwrap();

        let last = stream.written.len() - 2;
        let is_folded = format!("SELECT count(pieces) FROM a2a_entries WHERE seq = {last}");
        eventually("the answer is folded", async || {
            stream.assert_reads_from(&*store, 0).await;
            (place.number(&is_folded) == 1).then_some(())
        })
        .await;
    }
    let rows = place.number("SELECT count(*) FROM a2a_entries");
    assert!(rows < 150, "{rows} rows");
    for from in (0..stream.written.len()).step_by(97) {
        stream.assert_reads_from(&*store, from).await;
    }
    let task = &stream.task;
    let part = store.queries().read_part(&task.scope, task.id, 0).await;
    assert!(part.unwrap().unwrap().entries.len() > 2700);
}
