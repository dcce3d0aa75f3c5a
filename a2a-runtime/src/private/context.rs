//! The parameters that a handler borrows from its turn.

use crate::handler::caller::Caller;
use crate::handler::tape::Tape;
use crate::handler::turn::Turn;

/// What a handler can take by reference.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `&{Self}`",
    label = "not a context type",
    note = "a reference is `&str`, `&Turn`, `&Tape` or `&Caller`; take any other data by value"
)]
pub trait Context {
    /// Whether the parts of the caller's message can be reached through it.
    const SHOWS_MESSAGE: bool;

    /// Borrows it from the turn.
    fn of(turn: &Turn) -> &Self;
}

impl Context for Turn {
    const SHOWS_MESSAGE: bool = true;

    fn of(turn: &Turn) -> &Self {
        turn
    }
}

impl Context for Tape {
    const SHOWS_MESSAGE: bool = true;

    fn of(turn: &Turn) -> &Self {
        turn.tape()
    }
}

impl Context for Caller {
    const SHOWS_MESSAGE: bool = false;

    fn of(turn: &Turn) -> &Self {
        turn.caller()
    }
}
