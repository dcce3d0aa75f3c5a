//! `state` and `replay` under seeded interleavings of all that can happen to a task.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::buffer::LogBuffer;
use super::replay::{ActionId, Decision, Next, ROOT};
use super::state::{News, PendingQuestion, State, TurnOptions};
use super::turn::{ActiveTurn, Command, Pace};
use crate::log::entry::{Activity, LogEntry, Scope, TaskInfo, activity_of, state_of};
use crate::log::fold::{View, fold};
use crate::log::path::{ActionKind, Path};
use crate::log::record::{JsonText, Question, Record, SignalRecord, Status, StepOutcome};
use crate::log::transcript::transcript;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::store::StoreError;

const OPTIONS: TurnOptions = TurnOptions {
    opens_conversation: false,
    is_flow: true,
    output_limit: usize::MAX,
};
const SLEEP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Write,
    /// Larger than the backlog that a handler may have.
    LargeArtifact,
    /// Streams while it works, and something else in each run.
    Step,
    Ask,
    Sleep,
    Signal,
}

/// One branch of a handler that joins all its branches.
struct Branch {
    id: ActionId,
    done: usize,
    at: At,
}

#[derive(Clone, Copy, PartialEq)]
enum At {
    NextOp,
    Commit(usize),
    Work(ActionId),
    Result(ActionId),
}

struct Simulation {
    random: StdRng,
    program: Vec<Vec<Op>>,
    now: Timestamp,
    stored: Vec<Arc<LogEntry>>,
    inbox: Vec<SignalRecord>,
    state: State,
    /// The number of the first entry that is with the store, and the entries.
    batch: Option<(usize, Vec<Arc<LogEntry>>)>,
    handler: Option<(usize, Vec<Branch>)>,
    was_canceled: bool,
}

fn letter(branch: usize) -> char {
    char::from(b'a' + branch as u8)
}

/// What an op streams, less the digit that differs between runs.
fn text(branch: usize, op: usize) -> String {
    letter(branch).to_string().repeat(op + 1)
}

impl Simulation {
    fn new(seed: u64) -> Self {
        use Op::*;
        let mut random = StdRng::seed_from_u64(seed);
        let mut program = vec![Vec::new(); random.random_range(1..4)];
        for ops in &mut program {
            for _ in 0..random.random_range(1..7) {
                let choices = [
                    Write,
                    Write,
                    Step,
                    Step,
                    Step,
                    Ask,
                    Sleep,
                    Signal,
                    LargeArtifact,
                ];
                ops.push(choices[random.random_range(0..choices.len())]);
            }
        }
        let message = Record::Message(Box::default());
        let first = Arc::new(LogEntry::new(Timestamp(0), Path::default(), message));
        Self {
            random,
            program,
            now: Timestamp(1),
            stored: vec![first.clone()],
            inbox: Vec::new(),
            state: State::new(vec![first]),
            batch: None,
            handler: None,
            was_canceled: false,
        }
    }

    fn news(&self) -> News {
        News {
            now: self.now,
            inbox: self.inbox.clone(),
        }
    }

    fn is_free(&self) -> bool {
        self.state.is_free_at(self.state.log().entries().len())
    }

    fn start_handler(&mut self, id: usize) {
        let branches = self.state.in_turn(id, |turn, log| {
            let branch = |number| {
                let name = letter(number).to_string();
                let id = turn.replay().next_child(ROOT, ActionKind::Branch, &name);
                assert_eq!(turn.reach(log, id), Decision::Run);
                Branch {
                    id,
                    done: 0,
                    at: At::NextOp,
                }
            };
            (0..self.program.len()).map(branch).collect()
        });
        self.handler = Some((id, branches.unwrap()));
    }

    /// Does what the driver does, once. With `finishes_work`, the steps at work end.
    fn poll(&mut self, finishes_work: bool) {
        let news = self.news();
        let Some((id, branches)) = &mut self.handler else {
            return;
        };
        let noise = self.random.random_range(0..3);
        let polled = self.state.in_turn(*id, |turn, log| {
            for (number, branch) in branches.iter_mut().enumerate() {
                let ops = &self.program[number];
                while branch.advance(turn, log, number, ops, finishes_work, noise) {
                    if let At::Work(step) = branch.at {
                        assert_not_recorded(&self.stored, turn.replay().path(step));
                    }
                }
            }
            let mut pairs = branches.iter().zip(&self.program);
            if pairs.all(|(branch, ops)| branch.done == ops.len()) {
                assert_eq!(turn.early_ending(), None);
                let completed = Status::new(TaskState::Completed, Vec::new());
                return turn.settle(log, Vec::new(), completed).unwrap();
            }
            match turn.next(log, false) {
                Command::EndWaits { .. } => turn.end_waits(log, news.inbox, news.now),
                Command::Follow(Next::Suspend) => turn.suspend(log).unwrap(),
                Command::Follow(next) => assert_ne!(next, Next::Blocked),
            }
        });
        if polled.is_none() {
            self.handler = None;
        }
    }

    fn submit(&mut self) {
        if self.batch.is_none()
            && let Some(range) = self.state.next_batch()
        {
            self.batch = Some((range.start, self.state.log().entries()[range].to_vec()));
        }
    }

    /// Returns whether the store took the batch.
    fn store_batch(&mut self) -> Option<bool> {
        let (first, entries) = self.batch.take()?;
        if first != self.stored.len() || state_of(&self.stored).is_finished() {
            return Some(false);
        }
        for entry in entries {
            let taken = entry.record.signal_number();
            self.inbox.retain(|signal| Some(signal.number) != taken);
            self.stored.push(entry);
        }
        Some(true)
    }

    fn commit(&mut self) {
        match self.store_batch() {
            Some(true) => self.state.commit_batch(),
            Some(false) => self.break_down(StoreError::Conflict),
            None => {}
        }
    }

    fn break_down(&mut self, error: StoreError) {
        self.state.fail(error);
        assert!(self.state.next_batch().is_none() && !self.state.is_held());
        self.crash();
    }

    /// A batch that was on its way may have been stored all the same.
    fn crash(&mut self) {
        if self.random.random() {
            self.store_batch();
        }
        self.batch = None;
        self.handler = None;
        self.state = State::new(self.stored.clone());
    }

    /// Does what recovery and the wake-ups do, and only when the store would list the task.
    fn wake(&mut self) {
        let is_listed = match activity_of(&self.stored) {
            Activity::Running => true,
            Activity::Idle { until } => {
                until.is_some_and(|until| until <= self.now) || !self.inbox.is_empty()
            }
        };
        if is_listed
            && self.is_free()
            && let Some(id) = self.state.resume(self.news(), OPTIONS)
        {
            self.start_handler(id);
        }
    }

    fn answer(&mut self) {
        if self.is_free() && self.state.log().state().is_waiting() {
            self.state.catch_up_waits(self.news());
            let id = self.state.begin(Record::Message(Box::default()), OPTIONS);
            self.start_handler(id);
        }
    }

    fn signal(&mut self) {
        self.inbox.push(SignalRecord {
            number: self.now.0 as u64,
            name: "go".into(),
            id: None,
            value: JsonText::encode(&()).unwrap(),
            sent: self.now.0,
        });
        if let Some(id) = self.state.running_id() {
            self.state.in_turn(id, |turn, _| turn.mark_inbox_unread());
        }
    }

    fn cancel_elsewhere(&mut self) {
        if !state_of(&self.stored).is_finished() {
            let canceled = Record::Status(Status::new(TaskState::Canceled, Vec::new()));
            self.stored
                .push(Arc::new(LogEntry::new(self.now, Path::default(), canceled)));
        }
    }

    fn pass(&mut self, time: Duration) {
        self.now = self.now.plus(time);
        self.state.set_time(self.now);
    }

    fn do_anything(&mut self) {
        self.pass(Duration::from_micros(1));
        match self.random.random_range(0..400) {
            0..100 => self.poll(false),
            100..150 => self.poll(true),
            150..210 => self.submit(),
            210..270 => self.commit(),
            270..320 => self.wake(),
            320..335 => self.answer(),
            335..345 => self.signal(),
            345..355 => self.pass(SLEEP / 2),
            355..370 => self.crash(),
            370..378 => self.break_down(StoreError::Failed("scripted".into())),
            378..386 => self.state.stop("stopped"),
            386..398 => {
                let from = self.state.log().committed().len();
                self.state.adopt(from, &self.stored[from..]);
            }
            398 => {
                self.was_canceled = true;
                self.state.cancel();
            }
            _ => {
                self.was_canceled = true;
                self.cancel_elsewhere();
            }
        }
        let log = self.state.log();
        assert!(
            self.stored.starts_with(log.committed()),
            "something unstored is shown"
        );
        assert!(
            !log.is_committed() || log.backlog_bytes() == 0,
            "a backlog that cannot drain"
        );
    }

    /// From here on nothing fails, and all that the task waits for comes.
    fn finish(&mut self) {
        for round in 0..1000 {
            if state_of(&self.stored).is_finished() {
                return;
            }
            self.pass(SLEEP / 4);
            if round % 8 == 0 {
                self.signal();
            }
            self.wake();
            self.answer();
            self.poll(true);
            self.submit();
            self.commit();
        }
        panic!("the task waits for ever: {:?}", self.program);
    }

    fn check(&self) {
        let info = Arc::new(TaskInfo {
            id: uuid::Uuid::nil(),
            scope: Scope {
                agent: "agent".into(),
                owner: None,
            },
            context_id: "context".into(),
            tape: "tape".into(),
            fixed_tape: false,
            skill: "run".into(),
            created: Timestamp(0),
        });
        let task = fold(&info, &self.stored, View::WHOLE);
        let endings = self.stored.iter().filter_map(|entry| entry.record.state());
        assert_eq!(endings.filter(|state| state.is_finished()).count(), 1);
        if self.was_canceled && task.status.state == TaskState::Canceled {
            return;
        }
        assert_eq!(task.status.state, TaskState::Completed);

        let parts = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
        let shown: String = parts.filter_map(Part::as_text).collect();
        let tape = transcript(&info, &self.stored);
        let taped: String = tape.iter().filter_map(|entry| entry.text()).collect();
        let count = |op| {
            self.program
                .iter()
                .flatten()
                .filter(|it| **it == op)
                .count()
        };
        for output in [shown, taped] {
            for (number, ops) in self.program.iter().enumerate() {
                let writers = ops
                    .iter()
                    .enumerate()
                    .filter(|(_, op)| matches!(op, Op::Write | Op::Step));
                let expected: usize = writers.map(|(place, _)| text(number, place).len()).sum();
                assert_eq!(output.matches(letter(number)).count(), expected, "{output}");
            }
            assert_eq!(
                output.matches(char::is_numeric).count(),
                count(Op::Step),
                "{output}"
            );
        }
        let files = task.artifacts.iter().filter(|it| it.parts[0].is_file());
        assert_eq!(files.count(), count(Op::LargeArtifact));
        assert_eq!(task.history.len(), 1 + 2 * count(Op::Ask));

        let taken: Vec<_> = self
            .stored
            .iter()
            .filter_map(|entry| match entry.record {
                Record::Woke { signal } => signal,
                _ => None,
            })
            .collect();
        assert_eq!(
            HashSet::<&usize>::from_iter(&taken).len(),
            count(Op::Signal)
        );
    }
}

fn assert_not_recorded(stored: &[Arc<LogEntry>], step: &Path) {
    let (own, around) = step.segments().split_last().unwrap();
    let is_recorded = stored.iter().any(|entry| {
        let is_step = matches!(&entry.record, Record::Step { occurrence, .. } if *occurrence == own.occurrence);
        is_step && entry.path.segments() == around
    });
    assert!(!is_recorded, "a recorded step runs again");
}

impl Branch {
    /// Returns whether it has moved.
    fn advance(
        &mut self,
        turn: &mut ActiveTurn,
        log: &mut LogBuffer,
        number: usize,
        ops: &[Op],
        finishes_work: bool,
        noise: u8,
    ) -> bool {
        match self.at {
            At::NextOp if self.done < ops.len() => {
                let text = text(number, self.done);
                self.begin(turn, log, ops[self.done], text, noise);
            }
            At::Commit(entry) if entry < log.committed().len() => {
                turn.end_busy();
                self.end_op();
            }
            At::Work(step) if finishes_work => {
                let record = Record::Step {
                    name: "go".into(),
                    occurrence: occurrence(turn, step),
                    outcome: StepOutcome::Ok(JsonText::encode(&()).unwrap()),
                    took: None,
                };
                turn.record_action(log, step, record).unwrap();
                self.at = At::Result(step);
            }
            At::Result(action) if turn.replay().take_result(action).is_some() => self.end_op(),
            _ => return false,
        }
        true
    }

    fn end_op(&mut self) {
        self.done += 1;
        self.at = At::NextOp;
    }

    fn begin(
        &mut self,
        turn: &mut ActiveTurn,
        log: &mut LogBuffer,
        op: Op,
        text: String,
        noise: u8,
    ) {
        let kind = match op {
            Op::Write | Op::LargeArtifact => return self.write(turn, log, op, text),
            Op::Step => ActionKind::Step,
            Op::Ask => ActionKind::Question,
            Op::Sleep => ActionKind::Sleep,
            Op::Signal => ActionKind::Signal,
        };
        let action = turn.replay().next_child(self.id, kind, "go");
        self.at = At::Result(action);
        match turn.reach(log, action) {
            Decision::Run => {}
            Decision::Mismatch(difference) => panic!("{difference}"),
            Decision::Recorded | Decision::Wait => return,
        }
        match op {
            Op::Step => {
                turn.write(log, action, text).unwrap();
                turn.write(log, action, noise.to_string()).unwrap();
                self.at = At::Work(action);
            }
            Op::Ask => {
                let mut status = Status::new(TaskState::InputRequired, vec!["?".into()]);
                status.question = Some(Box::new(Question {
                    name: "go".into(),
                    occurrence: occurrence(turn, action),
                    wording: "?".into(),
                    until: None,
                }));
                turn.ask(
                    action,
                    PendingQuestion {
                        status,
                        within: None,
                    },
                );
            }
            _ => turn
                .begin_wait(log, action, (op == Op::Sleep).then_some(SLEEP))
                .unwrap(),
        }
    }

    fn write(&mut self, turn: &mut ActiveTurn, log: &mut LogBuffer, op: Op, text: String) {
        if op == Op::Write {
            turn.write(log, self.id, text).unwrap();
        } else {
            static LARGE: [u8; 1 << 20] = [0; 1 << 20];
            let file = crate::protocol::part::Content::Raw(bytes::Bytes::from_static(&LARGE));
            let artifact = Record::Artifact {
                id: String::new(),
                parts: vec![file.into()],
            };
            turn.emit(log, self.id, artifact).unwrap();
        }
        match turn.pace(log) {
            Pace::AwaitCommit(entry) => {
                assert!(turn.begin_busy(self.id));
                self.at = At::Commit(entry);
            }
            Pace::GoOn | Pace::Pause => self.end_op(),
        }
    }
}

fn occurrence(turn: &mut ActiveTurn, action: ActionId) -> u32 {
    turn.replay()
        .path(action)
        .segments()
        .last()
        .unwrap()
        .occurrence
}

#[test]
fn any_interleaving_ends_in_a_log_that_folds_with_each_output_once() {
    let mut completed = 0;
    for seed in 0..3000 {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        for _ in 0..seed % 400 {
            simulation.do_anything();
        }
        simulation.finish();
        simulation.check();
        completed += usize::from(state_of(&simulation.stored) == TaskState::Completed);
    }
    assert!(
        completed > 1000,
        "cancels leave too little to check: {completed}"
    );
}
