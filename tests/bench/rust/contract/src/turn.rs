//! A model turn: the stand-in calls one tool three times, each in a reply of its own, and then
//! answers.

/// The system prompt.
pub const SYSTEM: &str = "Keep replies concise.";
/// The nights that the model asks the tool `free_rooms` about.
pub const NIGHTS: [&str; 3] = ["Monday", "Tuesday", "Friday"];
/// The tokens of the answer, each a [`chunk`](crate::chunk).
pub const TOKENS: usize = 100;

/// What the tool returns.
pub fn free_rooms(night: &str) -> String {
    format!("Rooms 4 and 7 are free on {night}.")
}

/// The base URL of the stand-in, if the job has one.
pub fn model_url() -> Option<String> {
    std::env::var("BENCH_MODEL_URL").ok()
}
