//! What a server prints: its addresses, its warnings and its log.

use std::io::{self, Write};
use std::net::SocketAddr;

use tracing::subscriber::NoSubscriber;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::listener::base_url;
use super::mounted::Mounted;
use crate::engine::Tapes;
use crate::environment::variable;
use crate::error::Error;
use crate::protocol::card::WELL_KNOWN_AGENT_CARD_PATH;
use crate::trace::SPANS;

/// Unlike `eprint!`, this does not panic when stderr is closed.
pub(super) fn print(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(super) fn print_banner(mounted: &Mounted, addr: SocketAddr, console_path: Option<&str>) {
    let base = base_url(addr);
    let mut banner = String::new();
    for endpoint in mounted.endpoints() {
        let name = &endpoint.engine.catalog.about.name;
        let prefix = &endpoint.prefix;
        let invoke = match &endpoint.public_url {
            Some(url) => url.clone(),
            None => format!("{base}{}", endpoint.path()),
        };
        let store = endpoint.engine.tasks.store.describe();
        banner += &format!("{name} is listening on {addr}\n");
        banner += &format!("  card     {base}{prefix}{WELL_KNOWN_AGENT_CARD_PATH}\n");
        banner += &format!("  invoke   {invoke}\n");
        banner += &format!("  store    {store}\n");
    }
    if addr.ip().is_loopback() {
        let advice = match variable("PORT") {
            Ok(Some(_)) => "set A2A_ADDR=0.0.0.0 to listen on all interfaces, at PORT".into(),
            _ => format!("set A2A_ADDR=:{} to listen on all interfaces", addr.port()),
        };
        banner += &format!("  reach    this machine only; {advice}\n");
    }
    if let Some(path) = console_path {
        banner += &format!("  console  {base}{path}\n");
    }
    print(&banner);
}

pub(super) fn warn_of_shared_tapes(mounted: &Mounted) {
    for endpoint in mounted.endpoints() {
        if endpoint.auth.is_none()
            && let Tapes::Fixed { name } = &endpoint.engine.config.tapes
        {
            let agent = &endpoint.engine.catalog.id;
            print(&format!(
                "Note: all anonymous callers of `{agent}` share the fixed tape `{name}`, \
                 and so one conversation.\n"
            ));
        }
    }
}

/// Logs to stderr, unless the program has a subscriber of its own.
pub(super) fn install_log_subscriber() -> Result<(), Error> {
    // `has_been_set` would also count a subscriber that was set only for a moment.
    if !tracing::dispatcher::get_default(|current| current.is::<NoSubscriber>()) {
        return Ok(());
    }
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    let subscriber = tracing_subscriber::registry()
        .with(lines)
        .with(log_filter()?);
    let _ = tracing::subscriber::set_global_default(subscriber);
    Ok(())
}

fn log_filter() -> Result<Targets, Error> {
    let Some(given) = variable("RUST_LOG")? else {
        // The span of each task costs a tenth of a small send, so it has to be asked for.
        let filter = Targets::new().with_default(LevelFilter::INFO);
        return Ok(filter.with_target(SPANS, LevelFilter::WARN));
    };
    given.parse().map_err(|_| {
        let allowed = "a filter is like \"info,a2a_runtime=debug\"";
        Error::setting("RUST_LOG", &given, allowed)
    })
}
