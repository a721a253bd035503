// Package otelpipeline exports what pipelines do as OpenTelemetry metrics, log
// records and spans. It uses the OpenTelemetry API only: the program chooses
// the SDK and the exporters.
//
//	listener, err := otelpipeline.NewListener(otelpipeline.Options{MeterProvider: provider})
//	...
//	opts := pipeline.Options{Name: "users", Listeners: []telemetry.Listener{listener}}
//
// The options of the HTTP and gRPC adapters have the same two fields.
//
// One [Listener], from [NewListener], serves any number of pipelines. It emits
// a log record for each event, tied to the span in the event's context, and
// records seven instruments:
//
//	resilience.pipeline.duration          histogram, s  PipelineExecuted
//	resilience.strategy.attempt.duration  histogram, s  ExecutionAttempt
//	resilience.strategy.retry.delay       histogram, s  OnRetry
//	resilience.strategy.events            counter       OnRetry and every other strategy event
//	resilience.limiter.refusals           counter       OnRateLimiterRejected
//	resilience.cache.calls                counter       OnCacheHit, OnCacheMiss, OnCacheShared and OnCacheStale
//	resilience.registry.refused           gauge         OnReload and OnReloadFailed
//
// The last two have the attributes of gauges. The others have pipeline.name,
// pipeline.instance, strategy.name, strategy.kind, operation.key, event.name,
// event.severity, attempt.number (10 stands for 10 or more), attempt.handled and
// error.type. Empty ones are left out, and none contains an error's text.
//
// It also exports the gauges of every strategy that is a [telemetry.Gauger],
// such as circuit states and calls in flight, with the attributes pipeline.name,
// pipeline.instance, strategy.name, strategy.state and balancer.endpoint.
//
// Gauges of one source add up if they are built-in counts or Additive. For queue_delay the
// longest counts, and for any other the newest pipeline's. Shared state counts once for each
// source, so a sum over sources repeats it. A nested pipeline with listeners of its own is
// watched when it is built, so its gauges inherit no name or instance. Do not build a pipeline
// inside Gauges or a metric callback: the SDK holds a lock there that registering gauges needs.
//
// The histograms have 20 bucket boundaries, from a millisecond to an hour, unless a view in the
// SDK overrides them. In log records, durations are in seconds, slog groups become dotted names,
// and Critical is FATAL. Shut the providers down before exiting, or what is unsent is lost.
//
// A listener that wraps this one must be a [telemetry.Watcher] too, and pass Watch on.
//
// Spans come from the strategy that [NewSpan] returns. [CountResends] marks retries and
// redirects on the spans of an HTTP client.
package otelpipeline
