use a2a_runtime::prelude::*;

struct Echo;

#[a2a_agent(
    id = "my agent",
    tape_mode = "shared",
    mount_path = "/a2a/{id}",
    public_url = "example.com/invoke",
    icon_url = "icon.png",
    input_modes = ["text/plain", "png"]
)]
impl Echo {
    async fn run(&self) {}
}

struct Notes;

#[a2a_agent(tape_mode = "auto", tape_name = "notes")]
impl Notes {
    async fn run(&self) {}
}

fn main() {}
