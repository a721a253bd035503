// Package holdfast makes a whole service resilient from one call and one file.
//
// [Open] gives an HTTP client, a server middleware, a status page and named pipelines, which report to
// OpenTelemetry's global providers and to log/slog. With zero options they have the recommended defaults. A file, which is
// followed as it changes, can say which pipeline serves which calls.
//
//	service, err := holdfast.Open(ctx, holdfast.Options{File: "holdfast.yaml"})
//	...
//	defer service.Close()
//	resp, err := service.Client().Get("http://users/ann")
//
// It only wires together the packages below, and any of them can be used without it.
//
//	strategy/retry                 retry.Do: retry a function in one line
//	adapter/resilienthttp          an http.RoundTripper, and middleware that sheds load
//	adapter/resilientgrpc          client and server interceptors (a module of its own)
//	adapter/resilientgrpc/holdfastgrpc  those interceptors for a Service, from its file
//	adapter/resilientsql           transactions that are retried, and commit once
//	batch                          many items, with bounded workers and memory
//	pipeline                       run any function through strategies, or write a strategy
//	registry                       named pipelines from a YAML or JSON file
//	admin                          a live status page, with controls
//	cmd/holdfast                   a command that checks configuration files
//
// The strategies:
//
//	strategy/standard              timeouts, retry, breaker and adaptive limit, in order
//	strategy/retry                 repeat a call that failed
//	strategy/waiter                poll until something reaches a state
//	strategy/waiter/waitable       waiters from Smithy definitions
//	strategy/timeout               limit the time of a call
//	strategy/breaker               stop calling a dependency that is failing
//	strategy/cache                 share calls, and serve stale values in an outage
//	strategy/limiter               bound the calls in flight, or their cost in a period
//	strategy/limiter/redislimiter  one rate limit for many processes (a module of its own)
//	strategy/balancer              choose among endpoints, and leave the bad ones
//	strategy/hedge                 start another call beside a slow one
//	strategy/budget                bound the extra calls of retries and hedges
//	strategy/fallback              replace a failure
//	strategy/chaos                 inject latency, errors and results
//
// What they share:
//
//	adapter/protocol               the kit for an adapter of your own
//	predicate                      which outcomes a strategy handles
//	outcome                        how a call ended, and the common errors
//	priority                       which calls to serve first
//	inspect                        snapshots of layers, settings and state
//	telemetry                      events, listeners and log/slog
//	telemetry/otelpipeline         OpenTelemetry metrics, logs and spans
//	clock, randomizer              time and chance
//	pipeline/pipelinetest          test without sleeping, and check a strategy
//	simulate                       put a pipeline through failures, in virtual time
package holdfast
