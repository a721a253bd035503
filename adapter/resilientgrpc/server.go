package resilientgrpc

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
)

// defaultPushback is the wait to ask for when a limiter gives no hint.
const defaultPushback = time.Second

// ServerInterceptors shed load. A call that the limiter refuses gets
// ResourceExhausted, with pushback in its trailer. Make them with
// [NewServerInterceptors].
type ServerInterceptors struct {
	opts     *ServerOptions
	pipeline *pipeline.Pipeline[any]
	adaptive bool
}

// NewServerInterceptors returns the interceptors, or what is wrong with opts.
func NewServerInterceptors(opts ServerOptions) (*ServerInterceptors, error) {
	if err := opts.Validate(); err != nil {
		return nil, fmt.Errorf("invalid server interceptors:\n%w", err)
	}
	p, err := pipeline.New(pipeline.Options{Name: opts.Name, Listeners: opts.Listeners}, limiter.New(opts.limit()))
	if err != nil {
		return nil, err
	}
	_, adaptive := opts.Limiter.(*limiter.Adaptive)
	return &ServerInterceptors{opts: &opts, pipeline: p, adaptive: adaptive}, nil
}

// ServerOptions returns the options that install both interceptors, followed by more.
func (i *ServerInterceptors) ServerOptions(more ...grpc.ServerOption) []grpc.ServerOption {
	return append([]grpc.ServerOption{grpc.ChainUnaryInterceptor(i.Unary), grpc.ChainStreamInterceptor(i.Stream)}, more...)
}

// Snapshot returns the limiter's settings and live state.
func (i *ServerInterceptors) Snapshot() inspect.Snapshot { return i.pipeline.Snapshot() }

// Unary is a [grpc.UnaryServerInterceptor].
func (i *ServerInterceptors) Unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	pushback, err := i.serve(ctx, info.FullMethod, false, func(ctx context.Context, _ bool) (err error) {
		reply, err = handler(ctx, req)
		return err
	})
	if pushback != nil {
		_ = grpc.SetTrailer(ctx, pushback) // fails only if the call is over
	}
	return reply, err
}

// Stream is a [grpc.StreamServerInterceptor]. A stream holds its permit until
// its handler returns.
func (i *ServerInterceptors) Stream(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	pushback, err := i.serve(ss.Context(), info.FullMethod, true, func(ctx context.Context, changed bool) error {
		if changed {
			return handler(srv, serverStream{ss, ctx})
		}
		return handler(srv, ss)
	})
	if pushback != nil {
		ss.SetTrailer(pushback)
	}
	return err
}

// serverStream gives a stream's handler the context that has its priority.
type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s serverStream) Context() context.Context { return s.ctx }

// serve runs handle unless the call is refused, and returns the trailer to add, if any.
// It tells handle whether its context differs from gRPC's own.
func (i *ServerInterceptors) serve(ctx context.Context, method string, stream bool, handle func(_ context.Context, changed bool) error) (pushback metadata.MD, err error) {
	ctx, changed := i.opts.withPriority(ctx, method)
	gaveUp := func() bool { return false }
	if i.opts.SendNoRetry {
		ctx, gaveUp = retry.Track(ctx)
	}
	run := func() error { return handle(ctx, changed || i.opts.SendNoRetry) }
	if i.opts.Exempt != nil && i.opts.Exempt(ctx, method) {
		err = run()
	} else {
		pushback, err = i.admit(ctx, method, stream, run)
	}
	if err != nil && gaveUp() {
		pushback = metadata.Pairs(pushbackKey, "-1")
	}
	return pushback, err
}

// admit runs handle if the limiter allows. The handler's context is outside the pipeline,
// so that the calls it makes are not labelled with this method, and its error
// is returned untouched: only a call that never ran is invited back.
func (i *ServerInterceptors) admit(ctx context.Context, method string, stream bool, handle func() error) (pushback metadata.MD, err error) {
	ran := false
	refusal := pipeline.Run(withMethod(&clientDeadline{Context: ctx}, method), i.pipeline, func(context.Context) error {
		if i.adaptive {
			// When the processors are busy, calls queue in the scheduler, where no interceptor sees
			// them. Going to the back of that queue with a permit lets the limiter count and time it.
			runtime.Gosched()
		}
		if ctx.Err() != nil {
			return outcome.Canceled(ctx, nil)
		}
		ran = true
		if err = handle(); i.adaptive && stream && errors.Is(ctx.Err(), context.Canceled) && !nearDeadline(ctx) {
			// Many streams have no other way to end, so the limiter must not take this for a caller who tired of waiting.
			return outcome.Mark(outcome.Canceled(ctx, err), outcome.KindRejected)
		}
		if err != nil {
			return newAttemptError(ctx, new(attempt), err)
		}
		return nil
	})
	if ran {
		return nil, err
	}
	if errors.Is(refusal, outcome.ErrRejected) {
		wait, ok := outcome.RetryAfter(refusal)
		if !ok {
			wait = defaultPushback
		}
		pushback = pushbackTrailer(wait)
	}
	return pushback, withStatus(refusal)
}

// deadlineSlack is how long before its deadline a cancellation counts as expiry.
const deadlineSlack = 10 * time.Millisecond

func nearDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) < deadlineSlack
}

// clientDeadline reports a cancellation at the deadline as DeadlineExceeded. A
// client that times out resets the stream, which races with the server's timer,
// and a limiter ignores cancelled calls.
type clientDeadline struct {
	context.Context
	once sync.Once
	err  error
}

// String keeps fmt from printing the fields, which Err changes.
func (c *clientDeadline) String() string { return pipeline.Context{Context: c.Context}.String() }

func (c *clientDeadline) Err() error {
	err := c.Context.Err()
	if err == nil {
		return nil
	}
	c.once.Do(func() {
		c.err = err
		if nearDeadline(c.Context) {
			c.err = context.DeadlineExceeded
		}
	})
	return c.err
}
