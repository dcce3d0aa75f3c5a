use a2a_runtime::prelude::*;

async fn read() -> std::io::Result<String> {
    Ok(String::new())
}

async fn other_error(flow: &mut Flow) -> Result<String> {
    Ok(flow.step("read", async |_key| read().await).await?)
}

fn main() {}
