//! Background jobs, and the `BashOutput` tool.

use harness_tui::tools::Jobs;

use super::*;

#[tokio::test]
async fn reading_a_job_without_its_number_says_that_job_is_missing() {
    let output = Jobs::default().read(&json!({"bash_id": "1"}), &CancellationToken::new()).await;
    assert!(output.failed && output.text.contains("`job` is missing"), "{output:?}");
}

#[tokio::test]
async fn the_next_bash_call_says_once_that_a_job_has_ended() {
    let fixture = Fixture::new();
    let toolbox = Toolbox::new(fixture.context.clone()).with_background_jobs();
    let cancel = CancellationToken::new();
    let bash = async |jobs: &mut Jobs, input: Value| {
        toolbox.prepare("Bash", &input).await.run_or_start(jobs, &cancel).await
    };
    let mut jobs = Jobs::default();
    let server = "until [ -e go ]; do sleep 0.02; done; echo crashed; exit 3";
    bash(&mut jobs, json!({"command": server, "run_in_background": true})).await;
    let echo = json!({"command": "echo hello"});
    assert_eq!(bash(&mut jobs, echo.clone()).await.text, "hello");

    fixture.put("go", "");
    let first_job = json!({"job": 1});
    while jobs.is_running(&first_job) {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    let output = bash(&mut jobs, echo.clone()).await;
    assert!(!output.failed && output.text.starts_with("hello\n[Job 1 (`until"), "{output:?}");
    assert!(output.text.contains("has ended: exit code 3"), "{output:?}");
    assert_eq!(bash(&mut jobs, echo).await.text, "hello");
    let last_output = jobs.read(&first_job, &cancel).await.text;
    assert_eq!(last_output, "crashed\n[exit code 3]\n[Job 1 has ended.]");
}
