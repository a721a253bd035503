// Package pipeline runs operations through layers of resilience strategies.
//
// Build a [Pipeline] once with [New], outermost strategy first, and call
// [Pipeline.Execute] from any number of goroutines. A Pipeline[T] serves
// operations that return a T. A Pipeline[any] serves every type through [Do]
// and [Run].
//
//	opts := retry.Defaults[User]()
//	opts.Delay = 100 * time.Millisecond
//	p, err := pipeline.New(pipeline.Options{Name: "users"}, retry.New(opts))
//	...
//	user, err := p.Execute(ctx, getUser)
//
// # Strategies
//
// A [Strategy] is middleware: it gets a [Context] and the rest of the pipeline
// as a [Next], which it may call once, many times or not at all. The packages
// under strategy/ use only the API of this package, so a strategy of your own
// can do all that they do. Package pipelinetest checks one against the rules.
//
// A strategy describes itself in an Inspect method; see [inspect.Details]. One with
// less to tell can have a Describe method for its name alone, or be a
// [telemetry.Gauger] for gauges alone. A gauge that it lacks when the pipeline is
// built appears one collection late.
//
// # Cancellation
//
// A done context starts nothing. Cancellation is cooperative: Execute returns
// only when the operation has, so the operation must watch the context that it
// is given. Nothing outlives Execute; a result that needs its context for
// longer, such as a response body, is made with [Outlive]. [WithDrain] stops
// executions gracefully, and lets their attempts in flight finish.
//
// # How a call ended
//
// [KindOf] gives every strategy the same account of an outcome: whether the call
// reached the dependency, and whose fault a failure was.
//
// # What layers tell each other
//
// An operation says whether and where it may run again with [SetRepeatable] or
// [LimitRepeats], and strategies read that in the [Account]. A balancer's [Choice]
// names the endpoint of an attempt, a [Race] lets one of several attempts take a step
// that must not happen twice, and a [Lease] follows a result that lives on.
//
// # Results have one owner
//
// A strategy may drop a successful result, as a retry drops a 503 response.
// Each such value goes once to the function given to [Pipeline.WithDiscard].
//
// # Properties
//
// A [Key] names a typed value that the caller, the strategies and the
// operation of one execution share.
package pipeline
