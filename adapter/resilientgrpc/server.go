package resilientgrpc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/retry"
)

// ServerInterceptors shed load. A call that the limiter refuses gets
// ResourceExhausted, with pushback in its trailer. Make them with
// [NewServerInterceptors].
type ServerInterceptors struct {
	opts   *ServerOptions
	server *protocol.Server
}

// NewServerInterceptors returns the interceptors, or what is wrong with opts.
func NewServerInterceptors(opts ServerOptions) (*ServerInterceptors, error) {
	server, err := protocol.NewServer(opts.server())
	if err != nil {
		return nil, fmt.Errorf("invalid server interceptors:\n%w", err)
	}
	return &ServerInterceptors{opts: &opts, server: server}, nil
}

// ServerOptions returns the options that install both interceptors, followed by more.
func (i *ServerInterceptors) ServerOptions(more ...grpc.ServerOption) []grpc.ServerOption {
	return append([]grpc.ServerOption{grpc.ChainUnaryInterceptor(i.Unary), grpc.ChainStreamInterceptor(i.Stream)}, more...)
}

// Snapshot returns the limiter's settings and live state.
func (i *ServerInterceptors) Snapshot() inspect.Snapshot { return i.server.Snapshot() }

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

// Stream is a [grpc.StreamServerInterceptor]. A stream keeps its permit until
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
	changed = changed || i.opts.SendNoRetry
	if i.opts.exempts(ctx, method) {
		err = handle(ctx, changed)
	} else {
		// The handler's error is returned untouched: only a call that never ran is invited back.
		refusal := i.server.Admit(withMethod(ctx, method), func(attempt context.Context, _ time.Time) error {
			own, charged := protocol.HandlerContext(ctx, attempt)
			err = handle(own, changed || charged)
			return verdict(ctx, stream && i.server.Timed(), err)
		})
		if wait, ok := outcome.RetryAfter(refusal); ok {
			pushback = pushbackTrailer(wait)
		}
		if refusal != nil {
			return pushback, withStatus(refusal)
		}
	}
	if _, passedOn := errors.AsType[*attemptError](err); passedOn {
		// Another server's RetryInfo must not pass for our word that nothing ran. No client takes a
		// status that follows headers for that. This fails only if they have been sent.
		_ = grpc.SendHeader(ctx, nil)
	}
	if err != nil && gaveUp() {
		pushback = metadata.Pairs(pushbackKey, "-1")
	}
	return pushback, err
}

// verdict returns the error that the limiter should see for a call whose handler returned err. Many
// streams have no other way to end than a cancellation, so if mayLeave is true that is not taken for
// a caller who tired of waiting.
func verdict(ctx context.Context, mayLeave bool, err error) error {
	if err != nil {
		err = newAttemptError(ctx, new(attempt), err)
	}
	switch {
	case ctx.Err() == nil:
		return err
	case nearDeadline(ctx): // A client that times out resets the stream, which races with the server's timer.
		return outcome.Mark(err, outcome.KindTimedOut)
	case mayLeave:
		return outcome.Mark(outcome.Canceled(ctx, err), outcome.KindRejected)
	}
	return outcome.Canceled(ctx, err)
}

// deadlineSlack is how long before its deadline a cancellation counts as expiry.
const deadlineSlack = 10 * time.Millisecond

func nearDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) < deadlineSlack
}
