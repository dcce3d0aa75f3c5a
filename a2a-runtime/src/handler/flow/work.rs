//! The bound of a step's closure.
//!
//! It means `AsyncFnOnce(String) -> Result<T>`. Written that way, a closure with another type of
//! error would get the compiler's advice on pinning async blocks, in place of the message below.

use crate::error::BoxError;

/// An `async |key: String|` closure that returns a [`Result<T>`](crate::Result).
pub trait StepWork<T>: AsyncFnOnce(String) -> Result<T, <Self as StepWork<T>>::Error> {
    /// Always [`BoxError`].
    type Error;

    /// The error itself.
    fn boxed(error: Self::Error) -> BoxError;
}

impl<T, E, F> StepWork<T> for F
where
    F: AsyncFnOnce(String) -> Result<T, E>,
    Step: FailsWith<E>,
{
    type Error = E;

    fn boxed(error: E) -> BoxError {
        <Step as FailsWith<E>>::boxed(error)
    }
}

/// The compiler infers a trait's parameter from its only impl, but never its `Self`. So the error
/// is the parameter, and `Ok(..)` needs no annotation.
pub struct Step;

/// What the closure of a step may fail with.
#[diagnostic::on_unimplemented(
    message = "the closure of a step cannot fail with `{E}`",
    label = "end it in `Ok(work.await?)`",
    note = "a step returns `a2a_runtime::Result<T>`, and `?` converts any error to that"
)]
pub trait FailsWith<E> {
    /// The error itself.
    fn boxed(error: E) -> BoxError;
}

impl FailsWith<BoxError> for Step {
    fn boxed(error: BoxError) -> BoxError {
        error
    }
}
