//! Takes and returns files. The handler is not async, so it runs on the blocking pool.

use a2a_runtime::prelude::*;

struct Sorter;

/// Sorts the lines of text files.
#[a2a_agent]
impl Sorter {
    /// Returns each file with its lines in order.
    #[skill(input_modes = ["text/*"], output_modes = ["text/plain"])]
    fn sort(
        &self,
        files: Vec<File>,
        /** From last to first. */
        reverse: Option<bool>,
    ) -> Result<Vec<File>> {
        let sorted = |file: &File| {
            let bytes = file
                .bytes()
                .ok_or_else(|| Rejected::new("Send the file itself, not its address."))?;
            let mut lines: Vec<&str> = str::from_utf8(bytes)
                .map_err(|_| Rejected::new("The file is not UTF-8."))?
                .lines()
                .collect();
            lines.sort_unstable();
            if reverse == Some(true) {
                lines.reverse();
            }
            Ok(File::new(
                file.name().unwrap_or("sorted.txt"),
                "text/plain",
                lines.join("\n") + "\n",
            ))
        };
        if files.is_empty() {
            return Err(Rejected::new("Attach at least one text file.").into());
        }
        files.iter().map(sorted).collect()
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    a2a_runtime::serve(Sorter).await
}
