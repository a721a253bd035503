package resilienthttp

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// OnIdleTimeout is the event of a response body that [Options.IdleTimeout] has ended. It is
// Warning. It is reported by the Read that waited, so it may follow the end of its execution.
const OnIdleTimeout = "OnIdleTimeout"

var errIdle = errors.New("the response body stalled")

// idleBody is a response body that ends when a Read has waited too long.
//
// A stall does not mark an HTTP/2 connection as dead. The connection has just brought the headers,
// or may be carrying other streams, and if it is dead the next request to time out will show that.
type idleBody struct {
	io.ReadCloser // may be closed more than once
	ctx           pipeline.Context
	release       context.CancelFunc
	lease         *pipeline.Lease
	limit         time.Duration
	expired       chan struct{} // closed when the timer has ended the body

	mu      sync.Mutex  // held by a Read, since there is one timer
	timer   clock.Timer // nil before the first Read, and running only during one
	timeout error       // of every Read, once the timer has fired
}

func newIdleBody(ctx context.Context, release context.CancelFunc, lease *pipeline.Lease, rc io.ReadCloser, limit time.Duration) *idleBody {
	return &idleBody{ReadCloser: rc, ctx: pipeline.From(ctx), release: release, lease: lease, limit: limit, expired: make(chan struct{})}
}

func (b *idleBody) Read(p []byte) (int, error) {
	n, stalled, err := b.timedRead(p)
	if stalled {
		b.ctx.Report(telemetry.Event{Name: OnIdleTimeout, Severity: telemetry.Warning, Attempt: b.ctx.Attempt(), Duration: b.limit, Err: err})
	}
	return n, err
}

// timedRead also reports whether the timer fired during this call.
func (b *idleBody) timedRead(p []byte) (n int, stalled bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.timeout != nil:
		return 0, false, b.timeout
	case b.timer == nil:
		b.timer = b.ctx.Clock().AfterFunc(b.limit, b.expire)
	default:
		b.timer.Reset(b.limit)
	}
	defer func() {
		stalled = !b.timer.Stop()
		if stalled {
			<-b.expired
			// The body's own error is our doing, and may even be io.EOF.
			b.timeout = b.stall()
			err = b.timeout
		}
	}()
	n, err = b.ReadCloser.Read(p)
	return n, false, err
}

func (b *idleBody) stall() error { return &outcome.TimeoutError{Limit: b.limit, Err: errIdle} }

// expire unblocks a Read in both ways, since some bodies heed only their context and others only Close.
func (b *idleBody) expire() {
	defer close(b.expired)
	b.lease.End(b.stall()) // The end of the context would pass for a reader who left.
	b.release()
	closeBody(b.ReadCloser)
}
