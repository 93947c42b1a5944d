//! Background jobs, and the `BashOutput` tool.

use harness_tui::tools::Jobs;

use super::*;

#[tokio::test]
async fn reading_a_job_without_its_number_says_that_job_is_missing() {
    let output = Jobs::default().read(&json!({"bash_id": "1"}), &CancellationToken::new()).await;
    assert!(output.failed && output.text.contains("`job` is missing"), "{output:?}");
}
