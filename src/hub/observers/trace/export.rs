//! Sends finished spans to an OpenTelemetry collector, from a thread of their own.

use std::fmt;
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use opentelemetry::trace::{
    SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState,
};
use opentelemetry::{InstrumentationScope, Key, KeyValue};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanProcessor as _,
};

use crate::environment::process_variable;

const PROGRAM: &str = env!("CARGO_PKG_NAME");
const PROTOCOL: &str = "http/protobuf";
/// A hub that is killed, as with its pod, loses the spans that have ended within this time.
const BATCH_DELAY: Duration = Duration::from_millis(250);

/// A span that has begun.
pub(super) struct Span {
    pub id: SpanId,
    pub parent: SpanId,
    pub name: String,
    pub kind: SpanKind,
    pub start: Timestamp,
    pub attributes: Vec<KeyValue>,
}

/// The connection to the collector that the `OTEL_*` variables name.
pub(super) struct Exporter {
    processor: BatchSpanProcessor,
    trace: TraceId,
    /// Completes when the operator is first told that spans have been lost.
    warning: Arc<Once>,
    endpoint: String,
}

impl Exporter {
    /// Returns `None` unless the variables ask for traces. The error says what is wrong with them.
    /// `warn` gets a sentence for the operator when spans first fail to arrive.
    pub fn from_environment(
        trace: TraceId,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Option<Self>, String> {
        let of_traces = |name: &str| {
            process_variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| process_variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is_off =
            is_set_to("OTEL_SDK_DISABLED", "true") || is_set_to("OTEL_TRACES_EXPORTER", "none");
        let Some(endpoint) = of_traces("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
        if of_traces("PROTOCOL").is_some_and(|protocol| protocol != PROTOCOL) {
            return Err(format!(
                "only the protocol {PROTOCOL} is supported; set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to that"
            ));
        }
        let exporter = SpanExporter::builder().with_http().build();
        let exporter =
            exporter.map_err(|cause| format!("{cause}; check the OTEL_EXPORTER_OTLP variables"))?;
        let warning = Arc::new(Once::new());
        let (first_failure, address) = (warning.clone(), endpoint.clone());
        let on_failure = move |cause: &OTelSdkError| {
            first_failure.call_once(|| warn(describe_failure(&address, cause)));
        };
        let exporter = FailureReportingExporter { exporter, on_failure };
        let mut batching = BatchConfigBuilder::default();
        if process_variable("OTEL_BSP_SCHEDULE_DELAY").is_none() {
            batching = batching.with_scheduled_delay(BATCH_DELAY);
        }
        let mut processor =
            BatchSpanProcessor::builder(exporter).with_batch_config(batching.build()).build();
        processor.set_resource(&resource());
        Ok(Some(Self { processor, trace, warning, endpoint }))
    }

    /// Ends a span, and queues it. If the queue is full, the span is dropped. `error` is the kind
    /// of failure, if there was one.
    pub fn end(&self, mut span: Span, end: Timestamp, error: Option<&'static str>) {
        span.attributes.extend(error.map(|kind| KeyValue::new("error.type", kind)));
        self.processor.on_end(SpanData {
            span_context: SpanContext::new(
                self.trace,
                span.id,
                TraceFlags::SAMPLED,
                false,
                TraceState::NONE,
            ),
            parent_span_id: span.parent,
            parent_span_is_remote: false,
            span_kind: span.kind,
            name: span.name.into(),
            start_time: system_time(span.start),
            end_time: system_time(end.max(span.start)),
            attributes: span.attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: error.map_or(Status::Unset, Status::error),
            instrumentation_scope: InstrumentationScope::builder(PROGRAM)
                .with_version(env!("CARGO_PKG_VERSION"))
                .build(),
        });
    }

    /// Sends the queued spans, and gives up on them after `timeout`. Returns a sentence for the
    /// operator if that has failed and they haven't been warned yet.
    pub async fn finish(self, timeout: Duration) -> Option<String> {
        let Self { processor, warning, endpoint, .. } = self;
        let was_warned = warning.is_completed();
        let flush = move || processor.shutdown_with_timeout(timeout);
        let cause = tokio::task::spawn_blocking(flush).await.ok()?.err()?;
        (!was_warned).then(|| describe_failure(&endpoint, &cause))
    }
}

/// Reports the batches that can't be delivered. The SDK would drop them without a word.
struct FailureReportingExporter<F> {
    exporter: SpanExporter,
    on_failure: F,
}

impl<F> fmt::Debug for FailureReportingExporter<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.exporter.fmt(f)
    }
}

impl<F: Fn(&OTelSdkError) + Send + Sync> opentelemetry_sdk::trace::SpanExporter
    for FailureReportingExporter<F>
{
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.exporter.export(batch).await.inspect_err(&self.on_failure)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

fn describe_failure(endpoint: &str, cause: &OTelSdkError) -> String {
    // The rest of the address may hold a password or a token.
    let server = reqwest::Url::parse(endpoint).map(|url| url.origin().ascii_serialization());
    format!(
        "spans didn't reach the collector at {}: {cause}; check the OTEL_EXPORTER_OTLP variables",
        server.unwrap_or_default()
    )
}

fn system_time(at: Timestamp) -> SystemTime {
    at.try_into().unwrap_or(SystemTime::UNIX_EPOCH)
}

pub(super) fn is_set_to(variable: &str, value: &str) -> bool {
    process_variable(variable).is_some_and(|set| set.eq_ignore_ascii_case(value))
}

/// Describes this program as the variables do, and names it unless they have.
fn resource() -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&Key::new("service.name"));
    match name.filter(|name| !name.as_str().starts_with("unknown_service")) {
        Some(_) => detected,
        None => Resource::builder().with_service_name(PROGRAM).build(),
    }
}
