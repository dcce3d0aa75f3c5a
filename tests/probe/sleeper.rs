//! An agent whose handler holds its thread, and never looks for a cancel.

use std::time::Duration;

use a2a_runtime::prelude::*;

pub struct Sleeper;

#[a2a_agent]
impl Sleeper {
    fn run(&self) {
        eprintln!("the handler has started");
        std::thread::sleep(Duration::from_secs(20));
        eprintln!("the handler has ended");
    }
}
