package protocol

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/inspect"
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
}

// Validate reports every invalid field. [NewServer] calls it.
func (o ServerOptions) Validate() error {
	var p check.Problems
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
	late     *pipeline.Pipeline[any] // only reports the requests that are done on arrival
	timed    bool
}

// NewServer returns a Server, or an error that names every invalid option.
func NewServer(opts ServerOptions) (*Server, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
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

// Timed reports whether the limiter may learn from how requests end. Only a lone fixed limit is
// known not to.
func (s *Server) Timed() bool { return s.timed }

// Snapshot returns the limiter's settings and live state.
func (s *Server) Snapshot() inspect.Snapshot { return s.pipeline.Snapshot() }

// Admit calls serve if the limiter admits the request, and returns nil. Otherwise it returns why not:
// a rejection, which always has a retry-after hint, or the end of ctx. The limiter's key functions and
// the listeners get ctx.
//
// The error of serve alone tells the limiter how the request ended, even if ctx is done by then, since
// only the protocol knows what it means when a client leaves. Serve gets the attempt's context for
// [HandlerContext] and, if s is [Server.Timed], when the request got its permit.
func (s *Server) Admit(ctx context.Context, serve func(attempt context.Context, admitted time.Time) error) error {
	if ctx.Err() != nil { // It counts as a rejection, so that a flood of these cannot flood the log.
		err := outcome.Mark(outcome.Canceled(ctx, nil), outcome.KindRejected)
		return pipeline.Run(context.WithoutCancel(ctx), s.late, func(context.Context) error { return err })
	}
	r := &request{Context: ctx}
	err := pipeline.Run(r, s.pipeline, func(attempt context.Context) error {
		var admitted time.Time
		if s.timed {
			admitted = time.Now()
			// When the processors are busy, requests queue in the scheduler, where no middleware sees
			// them. Going to the back of that queue with a permit lets the limiter count and time it.
			runtime.Gosched()
		}
		if ctx.Err() != nil {
			return outcome.Canceled(ctx, nil)
		}
		r.admitted.Store(true)
		return serve(attempt, admitted)
	})
	if r.admitted.Load() {
		return nil
	}
	if _, hinted := outcome.RetryAfter(err); !hinted && errors.Is(err, outcome.ErrRejected) {
		return outcome.WithRetryAfter(err, defaultRetryAfter)
	}
	return err
}

// HandlerContext returns the context for a handler, given the request's own and the one that serve got.
// It is outside the server's pipeline, so a pipeline in the handler is an execution of its own, but a
// limiter's Settle finds the request's permit in it. Changed is false if it is the request's own.
func HandlerContext(request, attempt context.Context) (_ context.Context, changed bool) {
	if !limiter.Charged(attempt) {
		return request, false
	}
	return pipeline.Detach(attempt, request), true
}

// request is the context of the server's pipeline. It follows the request's until that is admitted.
type request struct {
	context.Context
	admitted atomic.Bool
}

func (r *request) Done() <-chan struct{} {
	if r.admitted.Load() {
		return nil
	}
	return r.Context.Done()
}

func (r *request) Err() error {
	if r.admitted.Load() {
		return nil
	}
	return r.Context.Err()
}

// String keeps fmt from printing the fields, which change.
func (r *request) String() string { return pipeline.Context{Context: r.Context}.String() }
