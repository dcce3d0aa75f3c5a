//! What `Error` tells code and people.

use a2a_runtime::FailureKind;
use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;

use crate::support::*;

struct Orders;

#[a2a_agent]
impl Orders {
    async fn run(&self, context: String) -> anyhow::Result<()> {
        Err(anyhow::anyhow!("404").context(context))
    }
}

#[tokio::test]
async fn a_cause_is_logged_even_if_its_words_stand_in_the_error_above_it() {
    let mut agent = TestAgent::new(Orders).await.unwrap();
    for (context, logged) in [
        (
            "order 14045 is unreadable",
            "order 14045 is unreadable: 404",
        ),
        ("no order 404", "no order 404: 404"),
        ("cannot fetch: 404", "cannot fetch: 404"),
    ] {
        agent.send(context).await.unwrap();
        assert_eq!(agent.failure().await.unwrap().unwrap(), logged);
    }
}

#[tokio::test]
async fn an_error_has_a_kind_and_prints_its_cause_once() {
    let first = probe().await;
    let taken = in_memory(Orders).addr(first.server.addr());
    let error = taken.bind().await.unwrap_err();
    assert_eq!(error.kind(), FailureKind::Io);
    let alone = format!("{error:#}");
    assert_eq!(alone, format!("{error:?}"));
    assert_eq!(alone, format!("{:#}", anyhow::Error::new(error)));
    assert_eq!(alone.matches("in use").count(), 1, "{alone}");

    let error = in_memory(Orders)
        .tape_mode("odd")
        .mount()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), FailureKind::Setting);

    let rejected = format!("{:#}", anyhow::Error::new(Rejected::new("sold out")));
    assert_eq!(rejected.matches("sold out").count(), 1, "{rejected}");
}

struct Panics;

#[a2a_agent]
impl Panics {
    async fn run(&self) {
        panic!("in a future");
    }

    /// Panics on the blocking pool.
    #[skill]
    fn blocking(&self) {
        panic!("on a thread");
    }
}

#[tokio::test]
async fn a_panic_is_logged_with_its_place() {
    let mut agent = TestAgent::new(Panics).await.unwrap();
    for (skill, message) in [("run", "in a future"), ("blocking", "on a thread")] {
        agent.call(skill, "").await.unwrap();
        let failure = agent.failure().await.unwrap().unwrap();
        assert_has(failure, &format!("panicked: {message} (at {}:", file!()));
    }
}
