package resilientgrpc

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// streamLimits bound the waits for a stream's messages. 0 means no bound.
type streamLimits struct {
	firstMessage, idle time.Duration
	keepsPermits       bool
}

func (l streamLimits) idleError() error { return timeoutStatus("a message", l.idle) }

// timeoutStatus returns the error of a stream that has waited too long for what.
func timeoutStatus(what string, limit time.Duration) error {
	err := fmt.Errorf("resilientgrpc: waiting for %s: %w", what, &outcome.TimeoutError{Limit: limit})
	return &statusError{status.New(codes.DeadlineExceeded, err.Error()), err}
}

// withLeases returns a copy of p whose strategies can follow a stream to its end.
func withLeases(p *pipeline.Pipeline[any]) *pipeline.Pipeline[any] {
	// A discarded stream stays open, since the caller still gets it if the next attempt is refused.
	return p.WithLease(leaseOf).WithDiscard(func(v any) { leaseOf(v).End(context.Canceled) })
}

func leaseOf(v any) *pipeline.Lease {
	if l, ok := v.(*liveStream); ok {
		return &l.lease
	}
	return nil
}
