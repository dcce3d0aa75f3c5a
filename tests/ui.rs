//! What the attributes accept, and what the compiler says when they do not.

#[test]
fn mistakes_get_messages_that_teach() {
    trybuild::TestCases::new().compile_fail("tests/ui/fail/*.rs");
}

#[cfg(feature = "llm")]
#[test]
fn mistakes_in_a_chat_get_messages_that_teach() {
    trybuild::TestCases::new().compile_fail("tests/ui/llm/*.rs");
}
