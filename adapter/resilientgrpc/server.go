package resilientgrpc

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// defaultPushback is the wait to ask for when a limiter gives no hint.
const defaultPushback = time.Second

// ServerOptions configure [ServerInterceptors]. The zero value is ready to use.
type ServerOptions struct {
	// Name identifies the pipeline in events and metrics.
	Name string
	// Listeners receive every event.
	Listeners []telemetry.Listener
	// Limiter decides which calls may start. Nil is a new limiter with
	// [limiter.ConcurrencyDefaults]. Its Key, if any, gets the call's context, in
	// which [grpc.Method] and the incoming metadata can be read.
	Limiter limiter.Limiter
}

// Validate reports every invalid field. [NewServerInterceptors] calls it.
func (o ServerOptions) Validate() error {
	return errors.Join(nilListeners(o.Listeners), o.limit().Validate())
}

func (o ServerOptions) limit() limiter.Options[any] {
	if o.Limiter == nil {
		return limiter.Defaults[any]()
	}
	return limiter.Options[any]{Limiter: o.Limiter}
}

// ServerInterceptors shed load. A call that the limiter refuses gets
// ResourceExhausted, with pushback in its trailer. Make them with
// [NewServerInterceptors].
type ServerInterceptors struct{ pipeline *pipeline.Pipeline[any] }

// NewServerInterceptors returns the interceptors, or what is wrong with opts.
func NewServerInterceptors(opts ServerOptions) (*ServerInterceptors, error) {
	if err := opts.Validate(); err != nil {
		return nil, fmt.Errorf("invalid server interceptors:\n%w", err)
	}
	p, err := pipeline.New(pipeline.Options{Name: opts.Name, Listeners: opts.Listeners}, limiter.New(opts.limit()))
	if err != nil {
		return nil, err
	}
	return &ServerInterceptors{p}, nil
}

// ServerOptions returns the options that install both interceptors, followed by more.
func (i *ServerInterceptors) ServerOptions(more ...grpc.ServerOption) []grpc.ServerOption {
	return append([]grpc.ServerOption{grpc.ChainUnaryInterceptor(i.Unary), grpc.ChainStreamInterceptor(i.Stream)}, more...)
}

// Unary is a [grpc.UnaryServerInterceptor].
func (i *ServerInterceptors) Unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	pushback, err := i.admit(ctx, info.FullMethod, func() (err error) {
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
	pushback, err := i.admit(ss.Context(), info.FullMethod, func() error { return handler(srv, ss) })
	if pushback != nil {
		ss.SetTrailer(pushback)
	}
	return err
}

// admit runs handle if the limiter allows. The handler keeps gRPC's own context,
// so that the calls it makes are not labelled with this method, and its error
// is returned untouched: only a call that never ran is invited back.
func (i *ServerInterceptors) admit(ctx context.Context, method string, handle func() error) (pushback metadata.MD, err error) {
	ran := false
	refusal := pipeline.Run(withMethod(&clientDeadline{Context: ctx}, method), i.pipeline, func(context.Context) error {
		ran = true
		if err = handle(); err != nil {
			return &attemptError{err: err, attempt: new(attempt), ctxErr: contextError(ctx, err)}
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
		if deadline, ok := c.Deadline(); ok && time.Until(deadline) < deadlineSlack {
			c.err = context.DeadlineExceeded
		}
	})
	return c.err
}
