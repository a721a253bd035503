package resilientgrpc

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/waiter"
)

// maxKept bounds the successes that a call remembers, which a waiter could
// otherwise pile up. A hedge runs fewer attempts than this at once.
const maxKept = 16

// call is what the attempts of one RPC share.
type call struct {
	pipeline *pipeline.Pipeline[any]
	sends    protocol.Call
	outbound limiter.Outbound
	options  []grpc.CallOption // for every attempt
	outputs  []grpc.CallOption // for the call as a whole

	mu        sync.Mutex
	over      bool      // nothing more may be sent, so last stays
	notBefore time.Time // the end of the server's longest pushback
	last      *attempt
	successes []*attempt
}

// execute runs send through the pipeline. It returns the attempt that decided
// the call, which is empty if none did, and releases the others.
func (c *call) execute(ctx context.Context, send func(context.Context, *attempt) error) (winner *attempt, value any, err error) {
	defer func() {
		c.mu.Lock() // A cache may still be making an attempt, in the background.
		successes := c.successes
		c.mu.Unlock()
		for _, a := range successes {
			if a.release != nil && (a != winner || err != nil) {
				a.release()
			}
		}
	}()
	c.outbound.Context = ctx
	value, err = c.pipeline.Execute(&c.outbound, func(ctx context.Context) (any, error) {
		if err := c.awaitPushback(pipeline.From(ctx)); err != nil {
			return nil, err
		}
		a := new(attempt)
		err := c.sends.Send(ctx, func(previous int) protocol.Report {
			return c.end(ctx, a, send(withPreviousAttempts(ctx, previous), a))
		})
		if err != nil {
			return nil, err
		}
		return a.value, a.err
	})

	c.mu.Lock()
	defer c.mu.Unlock()
	if (errors.Is(err, protocol.ErrRepeated) || errors.Is(err, pipeline.ErrNotRepeatable)) && c.last != nil {
		if c.last.err == nil && unsettled(err) {
			return c.last, nil, &statusError{status.New(codes.Internal, err.Error()), err}
		}
		return c.last, c.last.value, withStatus(c.sends.Err(c.last.err))
	}
	if e, ok := errors.AsType[*attemptError](err); ok {
		return e.attempt, nil, withStatus(c.sends.Err(err))
	}
	for _, a := range slices.Backward(c.successes) {
		if err == nil && isPointer(value) && a.value == value {
			return a, value, nil
		}
	}
	return new(attempt), value, withStatus(c.sends.Err(err))
}

// unsettled reports whether a waiter gave up, so that its last reply is not the
// one that the caller wants.
func unsettled(err error) bool {
	return errors.As(err, new(*waiter.FailedError)) ||
		errors.As(err, new(*waiter.MaxAttemptsExceededError)) ||
		errors.As(err, new(*waiter.MaxWaitExceededError))
}

// awaitPushback waits out what is left of the server's pushback, which another attempt
// may lengthen meanwhile. Nothing is left for a hedge, or for a retry that follows hints.
func (c *call) awaitPushback(ctx pipeline.Context) error {
	var awaited time.Time
	for {
		c.mu.Lock()
		notBefore, over, last := c.notBefore, c.over, c.last
		c.mu.Unlock()
		if over || !notBefore.After(awaited) {
			return nil
		}
		if left := notBefore.Sub(ctx.Clock().Now()); left > 0 && !backOff(ctx, left) {
			return outcome.Canceled(ctx, last.err)
		}
		awaited = notBefore
	}
}

// backOff is a sleep that a drain ends, though it is inside the operation. It reports whether all of d has passed.
func backOff(ctx pipeline.Context, d time.Duration) bool {
	timer := ctx.Clock().NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.Chan():
		return ctx.Err() == nil
	case <-ctx.Done():
	case <-ctx.Draining():
	}
	return false
}

// end records how an attempt ended, and returns what is known of it.
func (c *call) end(ctx context.Context, a *attempt, err error) protocol.Report {
	r := a.report(err)
	c.outbound.Tried(err == nil || a.opened)
	var notBefore time.Time
	if err != nil {
		a.value, a.err = nil, newAttemptError(ctx, a, err)
		if wait, pushback := readPushback(a.trailer, err); pushback && wait >= 0 {
			a.err = outcome.WithRetryAfter(a.err, wait)
		}
		if r.Wait > 0 && r.Wait <= c.sends.MaxWait {
			notBefore = pipeline.From(ctx).Clock().Now().Add(r.Wait)
			hedge.Postpone(ctx, r.Wait)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		if len(c.successes) >= maxKept && a.release == nil {
			c.successes = slices.Delete(c.successes, 0, 1)
		}
		c.successes = append(c.successes, a)
	}
	if notBefore.After(c.notBefore) {
		c.notBefore = notBefore
	}
	if !c.over {
		c.last, c.over = a, r.Final != "" || c.sends.Safety == protocol.Unsafe && r.Delivery != protocol.Unsent
	}
	return r
}

// replyFor returns the message that an attempt may write to. Only the attempts
// of an idempotent call can overlap.
func (c *call) replyFor(reply any) any {
	if c.sends.Safety == protocol.Idempotent {
		return newReply(reply)
	}
	return reply
}

// setOutputs gives a's metadata to the caller's options. Like gRPC, it leaves the
// caller's variables alone if no stream was opened.
func (c *call) setOutputs(a *attempt) {
	if a == nil || !a.opened {
		return
	}
	for _, o := range c.outputs {
		switch o := o.(type) {
		case grpc.HeaderCallOption:
			*o.HeaderAddr = a.header
		case grpc.TrailerCallOption:
			*o.TrailerAddr = a.trailer
		case grpc.PeerCallOption:
			*o.PeerAddr = a.peer
		}
	}
}

// onFinish runs the caller's OnFinish options. Call it once, after setOutputs.
func (c *call) onFinish(err error) {
	for _, o := range c.outputs {
		if o, ok := o.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
}
