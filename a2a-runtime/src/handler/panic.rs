//! Turning a handler's panic into an error that says where it happened.

use std::any::Any;
use std::cell::Cell;
use std::panic;
use std::sync::Once;

use crate::error::BoxError;

thread_local! {
    /// The place of this thread's latest panic, with its message.
    static LATEST: Cell<Option<(String, Option<String>)>> = const { Cell::new(None) };
}

/// Only a panic hook is told the place of a panic. Ours notes it, and calls the one before it.
pub(crate) fn note_locations() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if let Some(location) = info.location() {
                let noted = (
                    location.to_string(),
                    info.payload_as_str().map(String::from),
                );
                // A thread that is ending may have lost its locals already.
                let _ = LATEST.try_with(|latest| latest.set(Some(noted)));
            }
            earlier(info);
        }));
    });
}

/// Has to be called on the thread that caught the panic.
pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> BoxError {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let message = owned.or(payload.downcast_ref().copied());
    let mut text = format!("panicked: {}", message.unwrap_or("no message"));
    // A panic that was passed on from another thread did not run the hook on this one.
    if let Some((location, noted)) = LATEST.take()
        && noted.as_deref() == message
    {
        text.push_str(&format!(" (at {location})"));
    }
    text.into()
}
