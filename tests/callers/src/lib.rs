//! Agents in surroundings that generated code has to put up with.

#![forbid(unsafe_code, rust_2018_idioms, unused_qualifications, unused_results)]
#![forbid(
    missing_docs,
    missing_debug_implementations,
    unreachable_pub,
    trivial_casts
)]
#![deny(
    unused,
    nonstandard_style,
    clippy::pedantic,
    clippy::nursery,
    clippy::unwrap_used,
    clippy::panic
)]
// These are about the methods below, not about generated code.
#![allow(
    clippy::future_not_send,
    clippy::missing_const_for_fn,
    clippy::unused_async,
    clippy::unused_self,
    clippy::missing_errors_doc
)]

/// Gives the prelude's names other meanings.
pub mod shadowed {
    macro_rules! shadow {
        ($($name:ident)*) => {$(
            #[doc(hidden)]
            #[derive(Debug)]
            pub struct $name;
        )*};
    }

    shadow!(Ok Err Some None Option Result Box Vec String Arc Send Sync Default Into From Agent Turn Reply);

    #[doc(hidden)]
    pub mod core {}
    #[doc(hidden)]
    pub mod std {}

    /// Is registered, and has a client.
    #[derive(Debug, ::core::default::Default)]
    pub struct Shadowed;

    #[cfg_attr(feature = "client", ::renamed::a2a_agent(crate = ::renamed, register, id = "shadowed", client = ShadowedClient))]
    #[cfg_attr(not(feature = "client"), ::renamed::a2a_agent(crate = ::renamed, register, id = "shadowed"))]
    impl Shadowed {
        /// Has parameters that are named like the generated variables.
        #[skill(input_modes = ["text/plain", "application/json"])]
        async fn r#match(
            &self,
            r#type: &str,
            agent: ::core::option::Option<&str>,
            turn: &::renamed::Turn,
            _: &mut ::renamed::Flow,
        ) -> ::renamed::Result<::std::string::String> {
            turn.progress("matching").await?;
            ::core::result::Result::Ok(format!("{type} {agent:?}"))
        }

        /// Has the name of a method of `Agent`.
        #[::renamed::skill]
        #[cfg_attr(feature = "client", tool)]
        const fn card(&self) -> &'static str {
            "mine"
        }
    }
}

use std::borrow::Cow;
use std::fmt::Display;

use renamed::prelude::*;

/// Borrows, and is generic in every way.
#[derive(Debug)]
pub struct Generic<'a, T, const N: usize>(pub &'a T);

#[a2a_agent(crate = renamed)]
#[doc = include_str!("description.txt")]
impl<T, const N: usize> Generic<'_, T, N>
where
    T: Display + Sync,
{
    async fn run<'a>(&'a self, input: Cow<'a, str>, _: &'a Tape) -> String {
        format!("{} {N} {input}", self.0)
    }

    /// Exists nowhere.
    #[cfg(any())]
    #[skill(id = "platform", input_modes = ["not a type"])]
    fn missing(&self, value: Unknown) {}

    /// Exists everywhere.
    #[cfg(not(any()))]
    #[skill(id = "platform")]
    fn present(&self, mut count: u8) -> Json<u8> {
        count += 1;
        Json(count)
    }
}

/// Has a type parameter with no bound of its own.
#[derive(Debug)]
pub struct Holder<T>(pub T);

#[a2a_agent(crate = renamed)]
impl<T> Holder<T> {
    async fn run(&self) -> &'static str {
        std::any::type_name::<T>()
    }
}

macro_rules! constant_agent {
    ($name:ident, $title:expr, $input:ty, $method:item) => {
        /// Is written by a macro.
        #[derive(Debug)]
        pub struct $name;

        #[a2a_agent(crate = renamed, name = $title)]
        impl $name {
            async fn run(&self, input: $input) -> String {
                input.into()
            }

            $method
        }
    };
}

constant_agent!(
    Written,
    "written",
    &str,
    /// Says hello.
    #[skill]
    async fn hello(&self) -> &'static str {
        "hello"
    }
);

#[cfg(test)]
mod tests {
    use renamed::testing::TestAgent;

    use super::{shadowed, Agent, Generic, Holder, Result, Written};

    #[tokio::test]
    async fn they_all_work() -> Result<()> {
        let mut shadowed = TestAgent::new(shadowed::Shadowed).await?;
        assert_eq!(
            shadowed
                .call("match", r#"{"type": "a", "agent": "b"}"#)
                .await?
                .text(),
            "a Some(\"b\")"
        );
        assert_eq!(shadowed.call("card", "").await?.text(), "mine");

        assert_eq!(Generic::<_, 2>(&1).card().description, "From a file.");
        let mut generic = TestAgent::new(Generic::<_, 2>(&1)).await?;
        assert_eq!(generic.send("x").await?.text(), "1 2 x");
        assert_eq!(
            generic
                .call("platform", r#"{"count": 1}"#)
                .await?
                .data::<u8>()?,
            2
        );

        assert_eq!(
            TestAgent::new(Holder(1u8)).await?.send("").await?.text(),
            "u8"
        );

        let mut written = TestAgent::new(Written).await?;
        assert_eq!(
            written.send("x").await?.text() + &written.call("hello", "").await?.text(),
            "xhello"
        );
        Ok(())
    }
}
