//! PostgreSQL as it is hosted: behind poolers and proxies, with standbys, publications and other
//! roles.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::support::*;

const BACK_WITHIN: Duration = Duration::from_secs(15);

/// A TCP proxy on loopback, whose target can change and whose connections can go silent.
struct Proxy {
    url: String,
    state: Arc<Mutex<ProxyState>>,
}

struct ProxyState {
    /// With none, a new connection is accepted and never answered.
    target: Option<u16>,
    /// Sending silences a connection, and dropping closes it.
    open: Vec<oneshot::Sender<()>>,
    /// The next connection to send this text goes silent.
    trap: Option<String>,
    /// Whether a connection that has sent `LISTEN` ignores the order to go silent.
    spares_the_lease: bool,
}

impl Proxy {
    async fn to(database: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::new(Mutex::new(ProxyState {
            target: Some(database.port()),
            open: Vec::new(),
            trap: None,
            spares_the_lease: false,
        }));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (order, orders) = oneshot::channel();
                let mut state = shared.lock().unwrap();
                state.open.push(order);
                tokio::spawn(forward(client, state.target, orders, shared.clone()));
            }
        });
        let url = format!("postgres://postgres@{address}/postgres");
        Self { url, state }
    }

    fn lead_to(&self, database: Option<&Postgres>) {
        self.state.lock().unwrap().target = database.map(Postgres::port);
    }

    fn close_all(&self) {
        self.state.lock().unwrap().open.clear();
    }

    fn silence_at(&self, text: &str) {
        self.state.lock().unwrap().trap = Some(text.into());
    }

    async fn has_silenced(&self) {
        let is_sprung = async || self.state.lock().unwrap().trap.is_none().then_some(());
        eventually("the text is sent", is_sprung).await;
    }

    fn silence_oldest(&self, count: usize) {
        let mut state = self.state.lock().unwrap();
        let count = count.min(state.open.len());
        for connection in state.open.drain(..count) {
            let _ = connection.send(());
        }
    }
}

async fn forward(
    mut client: TcpStream,
    target: Option<u16>,
    orders: oneshot::Receiver<()>,
    state: Arc<Mutex<ProxyState>>,
) {
    let Some(port) = target else {
        return pending().await;
    };
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    client.set_nodelay(true).unwrap();
    server.set_nodelay(true).unwrap();
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let is_lease = AtomicBool::new(false);

    // These two end with whether the connection goes silent.
    let pass_requests = async {
        let mut bytes = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from_client.read(&mut bytes).await {
            let text = String::from_utf8_lossy(&bytes[..length]);
            is_lease.fetch_or(text.contains("LISTEN"), Ordering::SeqCst);
            let sprung = state
                .lock()
                .unwrap()
                .trap
                .take_if(|trap| text.contains(&**trap));
            if sprung.is_some() {
                return true;
            }
            let _ = to_server.write_all(&bytes[..length]).await;
        }
        false
    };
    let follow_order = async {
        let is_silenced = orders.await.is_ok();
        if is_lease.load(Ordering::SeqCst) && state.lock().unwrap().spares_the_lease {
            pending::<()>().await;
        }
        is_silenced
    };
    let is_silent = tokio::select! {
        biased;
        is_silent = follow_order => is_silent,
        is_silent = pass_requests => is_silent,
        _ = tokio::io::copy(&mut from_server, &mut to_client) => false,
    };
    if is_silent {
        pending::<()>().await;
    }
}

async fn is_served(agent: &Wire) -> bool {
    let params = json!({ "message": says("hi") });
    agent.rpc("SendMessage", params).await["result"].is_object()
}

async fn health(agent: &Wire) -> u16 {
    agent.fetch("/health").await.status().as_u16()
}

async fn fill_the_pool(agent: &Wire) {
    let task = agent.say("hi").await;
    join_all((0..32).map(|_| agent.get(&task))).await;
}

/// Service has to return in time, and then for every request.
async fn assert_service_returns(agent: &Wire, since: Instant) {
    eventually("service returns", async || {
        is_served(agent).await.then_some(())
    })
    .await;
    println!("service returned after {:?}", since.elapsed());
    assert!(since.elapsed() < BACK_WITHIN, "{:?}", since.elapsed());
    let all_served = async {
        for _ in 0..30 {
            assert!(is_served(agent).await);
            assert_eq!(health(agent).await, 200);
        }
    };
    timeout(BACK_WITHIN, all_served).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn silent_connections_are_replaced() {
    let database = Postgres::start();
    let proxy = Proxy::to(&database).await;
    let agent = Process::probe(&proxy.url, &[]);
    fill_the_pool(&agent).await;

    proxy.silence_oldest(usize::MAX);
    let since = Instant::now();
    let meanwhile = async { tokio::join!(is_served(&agent), health(&agent)) };
    assert_eq!(timeout(BACK_WITHIN, meanwhile).await, Ok((false, 503)));
    assert_service_returns(&agent, since).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn one_silent_connection_is_replaced() {
    let database = Postgres::start();
    let proxy = Proxy::to(&database).await;
    let agent = Process::probe(&proxy.url, &[]);
    fill_the_pool(&agent).await;

    // The first is one of the pool's, so the lease's connection notices nothing.
    proxy.silence_oldest(1);
    for _ in 0..20 {
        timeout(BACK_WITHIN, is_served(&agent)).await.unwrap();
    }
    assert!(is_served(&agent).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_commit_and_a_query_that_meet_silence_fail_in_time() {
    let database = Postgres::start();
    let proxy = Proxy::to(&database).await;
    let agent = Process::probe(&proxy.url, &[]);
    fill_the_pool(&agent).await;

    let task = agent.say("hi").await;
    let since = Instant::now();
    let get = async {
        proxy.silence_at(task["id"].as_str().unwrap());
        agent.try_call("GetTask", json!({ "id": task["id"] })).await
    };
    let send = async {
        proxy.has_silenced().await;
        proxy.silence_at("unheard");
        let message = json!({ "message": says("unheard") });
        agent.try_call("SendMessage", message).await
    };
    let both = async { tokio::join!(biased; get, send) };
    let (got, sent) = timeout(BACK_WITHIN, both).await.unwrap();
    assert_eq!([got.unwrap().status(), sent.unwrap().status()], [503; 2]);
    assert_service_returns(&agent, since).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_silent_pool_is_replaced_although_the_lease_is_answered() {
    let database = Postgres::start();
    let proxy = Proxy::to(&database).await;
    let agent = Process::probe(&proxy.url, &[]);
    fill_the_pool(&agent).await;

    proxy.state.lock().unwrap().spares_the_lease = true;
    proxy.silence_oldest(usize::MAX);
    let since = Instant::now();
    // A commit that begins late must not add its whole timeout to that of the first query.
    pause(6000).await;
    assert_service_returns(&agent, since).await;
    assert_lacks(agent.log(), "lost the connection");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn silence_that_begins_during_a_renewal_is_noticed_too() {
    let database = Postgres::start();
    let proxy = Proxy::to(&database).await;
    let agent = Process::probe(&proxy.url, &[]);
    fill_the_pool(&agent).await;

    proxy.silence_at("INSERT INTO a2a_replicas");
    proxy.has_silenced().await;
    proxy.silence_oldest(usize::MAX);
    let since = Instant::now();
    agent.logs("does not renew the lease in time").await;
    assert_service_returns(&agent, since).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn nobody_waits_for_a_database_that_is_known_to_be_silent() {
    let database = Postgres::start();
    let proxy = Proxy::to(&database).await;
    let agent = Process::probe(&proxy.url, &[]);
    fill_the_pool(&agent).await;

    proxy.lead_to(None);
    proxy.silence_oldest(usize::MAX);
    agent.logs("lost the connection to PostgreSQL").await;
    for _ in 0..10 {
        let asked = Instant::now();
        let send = agent.try_call("SendMessage", json!({ "message": says("hi") }));
        // The first is told that its task could not be stored.
        assert_has(send.await.unwrap().text().await.unwrap(), "\"error\"");
        assert_eq!(health(&agent).await, 503);
        assert!(asked.elapsed() < Duration::from_secs(2));
    }
    proxy.lead_to(Some(&database));
    assert_service_returns(&agent, Instant::now()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn no_connection_stays_with_a_standby() {
    let primary = Postgres::start();
    let proxy = Proxy::to(&primary).await;
    let agent = Process::probe(&proxy.url, &[]);
    fill_the_pool(&agent).await;
    let standby = primary.standby();

    proxy.lead_to(Some(&standby));
    proxy.close_all();
    let since = Instant::now();
    while since.elapsed() < Duration::from_secs(3) {
        assert_eq!(join_all((0..8).map(|_| health(&agent))).await, [503; 8]);
        assert!(!is_served(&agent).await);
        pause(200).await;
    }
    proxy.lead_to(Some(&primary));
    assert_service_returns(&agent, Instant::now()).await;

    let both = format!(
        "postgres://postgres@127.0.0.1:{},127.0.0.1:{}/postgres",
        standby.port(),
        primary.port()
    );
    assert!(is_served(&Process::probe(&both, &[])).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn health_tells_of_a_database_that_turns_read_only() {
    let database = Postgres::start();
    let agent = Process::probe(&database.url(), &[]);
    fill_the_pool(&agent).await;
    let set_read_only = |value: &str| {
        database.query(&format!(
            "ALTER SYSTEM SET default_transaction_read_only = {value}"
        ));
        database.query("SELECT pg_reload_conf()");
    };

    set_read_only("on");
    eventually("health fails with no send", async || {
        (health(&agent).await == 503).then_some(())
    })
    .await;
    set_read_only("off");
    assert_service_returns(&agent, Instant::now()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn slow_queries_leave_the_writer_a_connection() {
    let database = Postgres::start();
    database.query("CREATE ROLE owner LOGIN; GRANT ALL ON SCHEMA public TO owner");
    let agent = Process::probe(&database.url().replace("postgres@", "owner@"), &[]);
    // Only four reads of one task run at once.
    let tasks = join_all((0..16).map(|_| agent.say("hi"))).await;
    let ids: Vec<_> = tasks.iter().map(|it| it["id"].as_str().unwrap()).collect();
    // This makes reading these tasks slow, and nothing else.
    database.query(&format!(
        "ALTER TABLE a2a_entries FORCE ROW LEVEL SECURITY;
         CREATE POLICY slow ON a2a_entries
             USING (CASE WHEN task_id IN ('{}') THEN pg_sleep(25) IS NULL ELSE true END)",
        ids.join("', '")
    ));

    let reads = ids
        .iter()
        .map(|id| agent.rpc("GetTask", json!({ "id": id })));
    let send = async {
        let asleep = "SELECT count(*) >= 7 FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        eventually("the reads are under way", async || {
            (database.query(asleep) == "t").then_some(())
        })
        .await;
        assert!(is_served(&agent).await);
    };
    tokio::select! {
        _ = join_all(reads) => panic!("the reads were not slow"),
        () = send => {}
    }
}

async fn serves_through_pgbouncer(settings: &str) {
    let database = Postgres::start();
    let pooler = database.pooler(settings);
    let url = pooler.url().await;
    let one = Process::probe(&url, &[]);
    let other = Process::probe(&url, &[]);
    one.logs("through a pooler").await;

    let converse = async |_| {
        let asked = one.say("ask").await;
        let mut watching = one.subscribe(&asked).await;
        let answered = other.send(answering(&asked, "Oslo")).await;
        assert_eq!(output(&answered), "Weather in Oslo");
        assert_eq!(assembled(&watching.rest().await), "Weather in Oslo");
        let recalled = one.send(following(&asked, "recall")).await;
        assert_eq!(output(&recalled), "ask|Oslo");
    };
    join_all((0..12).map(converse)).await;

    // The pooler's other users get sessions as they were.
    let left = "SELECT current_setting('enable_seqscan'), count(*) FROM pg_prepared_statements";
    assert_eq!(database.psql_at(&url, &["-c", left]), "on|0");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn pgbouncer_in_session_mode() {
    serves_through_pgbouncer("pool_mode = session").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn pgbouncer_in_transaction_mode_that_drops_options() {
    let settings =
        "pool_mode = transaction\ndefault_pool_size = 3\nignore_startup_parameters = options";
    serves_through_pgbouncer(settings).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn tables_can_be_published_and_other_roles_read_nothing() {
    let database = Postgres::start();
    database.query(
        "CREATE PUBLICATION everything FOR ALL TABLES;
         CREATE ROLE agent LOGIN; CREATE ROLE anon LOGIN; CREATE ROLE heir LOGIN IN ROLE agent;
         GRANT ALL ON SCHEMA public TO agent;
         ALTER DEFAULT PRIVILEGES FOR ROLE agent GRANT ALL ON TABLES TO anon",
    );
    let url_of = |role: &str| database.url().replace("postgres@", &format!("{role}@"));
    let agent = Process::probe(&url_of("agent"), &[]);
    let asked = agent.say("ask").await;
    let answered = agent.send(answering(&asked, "Oslo")).await;
    assert_eq!(output(&answered), "Weather in Oslo");

    let unfit = "SELECT relname FROM pg_class c WHERE relname LIKE 'a2a%' AND relkind = 'r' AND NOT
        (relrowsecurity AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))";
    assert_eq!(database.query(unfit), "");
    let count = ["-c", "SELECT count(*) FROM a2a_entries"];
    assert_ne!(database.psql_at(&url_of("agent"), &count), "0");
    assert_eq!(database.psql_at(&url_of("anon"), &count), "0");

    let heir = Process::probe(&url_of("heir"), &[]);
    assert_eq!(heir.get(&asked).await, answered);
    let stranger = a2a_runtime::serve(Probe::default()).store(url_of("anon"));
    assert_has(refusal(stranger).await, "connect as their owner");
}
