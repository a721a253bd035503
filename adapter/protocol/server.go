package protocol

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// defaultRetryAfter is the wait to ask of a client when the limiter gives no hint.
const defaultRetryAfter = time.Second

// ServerOptions are the options that every server adapter has, under these names. The zero value is
// an adaptive limit.
type ServerOptions struct {
	// Name and Listeners are those of the pipeline.
	Name      string
	Listeners []telemetry.Listener
	// Limiter decides which requests are served. Nil is a new one with [limiter.AdaptiveDefaults].
	Limiter limiter.Limiter
	// DryRun refuses nothing, and only reports what the limiter would refuse.
	DryRun bool
	// Pipeline, if set, takes the place of all the other options. Its layers decide which requests are served.
	// No layer can have a request served twice.
	Pipeline *pipeline.Pipeline[any]
}

// Validate reports every invalid field. [NewServer] calls it.
func (o ServerOptions) Validate() error {
	var p check.Problems
	switch {
	case o.Pipeline == nil:
	case o.Pipeline.AsStrategy() == nil:
		p.Addf("Pipeline", "was not made by pipeline.New")
	case o.Name != "" || len(o.Listeners) > 0 || o.Limiter != nil || o.DryRun:
		p.Addf("Pipeline", "is set beside Name, Listeners, Limiter or DryRun: put those in that pipeline")
	}
	check.NoneNil(&p, "Listeners", o.Listeners)
	return errors.Join(p.Err(), o.limit().Validate())
}

func (o ServerOptions) limit() limiter.Options[any] {
	if o.Limiter == nil {
		o.Limiter = limiter.NewAdaptive(limiter.AdaptiveDefaults())
	}
	return limiter.Options[any]{Limiter: o.Limiter, DryRun: o.DryRun}
}

// Server admits requests through a limiter. It is safe for concurrent use. Make one with [NewServer].
type Server struct {
	pipeline *pipeline.Pipeline[any]
	late     *pipeline.Pipeline[any] // only reports the requests that are done on arrival, and is nil beside a given Pipeline
	timed    bool                    // the limiter may learn from latency; only a lone fixed limit is known not to
}

// NewServer returns a Server, or an error that names every invalid option.
func NewServer(opts ServerOptions) (*Server, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	if opts.Pipeline != nil {
		return &Server{pipeline: opts.Pipeline, timed: true}, nil
	}
	named := pipeline.Options{Name: opts.Name, Listeners: opts.Listeners}
	p, err := pipeline.New(named, limiter.New(opts.limit()))
	if err != nil {
		return nil, err
	}
	_, concurrency := opts.Limiter.(*limiter.Concurrency)
	_, rate := opts.Limiter.(*limiter.Rate)
	return &Server{pipeline: p, late: pipeline.Must(pipeline.New[any](named)), timed: !concurrency && !rate}, nil
}

// Snapshot returns the limiter's settings and live state.
func (s *Server) Snapshot() inspect.Snapshot { return s.pipeline.Snapshot() }

// Admit calls serve if the limiter admits the request, and returns nil. Otherwise it returns why not:
// a rejection, which always has a retry-after hint, or the end of ctx. A drain is a rejection.
// The limiter's key functions and
// the listeners get ctx, with the given route unless it has one.
//
// Serve returns an error if the request failed. The end of ctx tells the limiter that the caller has left.
func (s *Server) Admit(ctx context.Context, route string, serve func(*Admission) error) error {
	a := &Admission{routed: pipeline.Routed{Context: ctx, Route: cmp.Or(pipeline.Route(ctx), route)}}
	if ctx.Err() != nil { // It counts as a rejection, so that a flood of these cannot flood the log.
		err := outcome.Mark(outcome.Canceled(ctx, nil), outcome.KindRejected)
		if s.late == nil {
			return err
		}
		return pipeline.Run(context.WithoutCancel(&a.routed), s.late, func(context.Context) error { return err })
	}
	r := &a.request
	r.Context = &a.routed
	err := pipeline.Run(r, s.pipeline, func(attempt context.Context) error {
		if s.timed {
			// When the processors are busy, requests queue in the scheduler, where no middleware sees
			// them. Going to the back of that queue with a permit lets the limiter count and time it.
			runtime.Gosched()
		}
		if ctx.Err() != nil {
			return outcome.Canceled(ctx, nil)
		}
		if again := r.admitted.Swap(true); again {
			return ErrRepeated
		}
		a.attempt = attempt
		return serve(a)
	})
	if r.admitted.Load() {
		return nil
	}
	err = cmp.Or(err, outcome.ErrRejected)  // A fallback has answered, but the client needs an answer from the adapter.
	if errors.Is(err, outcome.ErrDrained) { // Another replica can serve it.
		err = cause.Pair("%v: %v", err, outcome.ErrRejected)
	}
	if _, hinted := outcome.RetryAfter(err); !hinted && errors.Is(err, outcome.ErrRejected) {
		return outcome.WithRetryAfter(err, defaultRetryAfter)
	}
	return err
}

// Admission is a request that a [Server] is serving. A nil one stands for a request that passes the limiter by.
type Admission struct {
	routed  pipeline.Routed
	request request
	attempt context.Context
	began   atomic.Bool
}

// Begin says that the response has begun, so the rest of the request's life is not latency. It may be
// called again, and from any goroutine.
func (a *Admission) Begin() {
	if a == nil || a.began.Load() {
		return
	}
	a.began.Store(true)
	a.request.Begin()
}

// Began reports whether Begin has been called. If the client then leaves, that is no failure.
func (a *Admission) Began() bool { return a != nil && a.began.Load() }

// HandlerContext returns the context for the handler, given the request's own. It is outside the server's
// pipeline and has no route, so a pipeline in the handler is an execution of its own, but a limiter's
// Settle finds the request's permit in it. It is [pipeline.Underway]. Changed is false if it is the request's own.
func (a *Admission) HandlerContext(request context.Context) (ctx context.Context, changed bool) {
	ctx, changed = pipeline.Underway(request), pipeline.From(request).Draining() != nil
	if a != nil && limiter.Charged(a.attempt) {
		ctx, changed = pipeline.Detach(a.attempt, ctx), true
	}
	if pipeline.Route(request) != "" {
		ctx, changed = pipeline.WithRoute(ctx, ""), true
	}
	return ctx, changed
}

// request is the context of the server's pipeline.
type request struct {
	limiter.Stream
	admitted atomic.Bool
}

// Value hides the Stream once the limiter is done with it, since a handler may get the attempt's values.
func (r *request) Value(key any) any {
	if r.admitted.Load() {
		return r.Context.Value(key)
	}
	return r.Stream.Value(key)
}

// String keeps fmt from printing the fields, which change.
func (r *request) String() string { return pipeline.Context{Context: r.Context}.String() }
