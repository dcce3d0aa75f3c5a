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
        if files.is_empty() {
            return Err(Rejected::new("Attach at least one text file.").into());
        }
        let mut sorted_files = Vec::new();
        for file in &files {
            let mut lines: Vec<&str> = text_of(file)?.lines().collect();
            lines.sort_unstable();
            if reverse == Some(true) {
                lines.reverse();
            }
            let name = file.name().unwrap_or("sorted.txt");
            sorted_files.push(File::new(name, "text/plain", lines.join("\n") + "\n"));
        }
        Ok(sorted_files)
    }
}

/// The caller gets to read the text of a `Rejected`, and of no other error.
fn text_of(file: &File) -> Result<&str, Rejected> {
    let Some(bytes) = file.bytes() else {
        return Err(Rejected::new("Send the file itself, not its address."));
    };
    str::from_utf8(bytes).map_err(|_| Rejected::new("The file is not UTF-8."))
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    a2a_runtime::serve(Sorter).await
}
