package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

var errRepeated = fmt.Errorf("resilienthttp: the request is not safe to send again: %w", outcome.ErrRejected)

// guard lets a request be sent once. It stops what [pipeline.SetRepeatable] cannot:
// a hedge that has already started, or a user's own strategy that does not ask.
type guard struct {
	turn  chan struct{} // full while an attempt is inside
	spent bool          // belongs to the attempt that is inside

	// The outcome of the send, for when the pipeline ends on a refusal.
	failure   atomic.Pointer[error]
	discarded atomic.Pointer[http.Response]
}

func newGuard() *guard { return &guard{turn: make(chan struct{}, 1)} }

// enter reports whether this attempt may send. It waits for one that is in
// flight, since a quick refusal could win a race and have that one cancelled.
func (g *guard) enter(ctx context.Context) bool {
	select {
	case g.turn <- struct{}{}:
	default:
		select {
		case g.turn <- struct{}{}:
		case <-ctx.Done():
			return false
		}
	}
	if g.spent {
		g.leave()
		return false
	}
	g.spent = true
	return true
}

// reopen lets another attempt send after this one.
func (g *guard) reopen() { g.spent = false }

func (g *guard) leave() { <-g.turn }

// keep holds a response that a strategy gave up in the hope of a better one.
func (g *guard) keep(resp *http.Response) { g.discarded.Store(resp) }

// take returns the response that keep holds, once, or nil.
func (g *guard) take() *http.Response { return g.discarded.Swap(nil) }

// realOutcome returns the outcome of the send if err is a refusal, which would
// tell the caller that nothing was sent. Otherwise it returns err. g may be nil.
func (g *guard) realOutcome(ctx context.Context, err error) (*http.Response, error) {
	repeatRefused := errors.Is(err, errRepeated) || errors.Is(err, pipeline.ErrNotRepeatable)
	if g == nil || !repeatRefused && !errors.Is(err, outcome.ErrRejected) {
		return nil, err
	}
	var failure error
	if p := g.failure.Load(); p != nil {
		failure = *p
	}
	switch {
	case failure == nil && g.discarded.Load() == nil:
		return nil, err // Nothing was sent.
	case failure != nil && errors.Is(err, failure) && !repeatRefused:
		return nil, err // The error tells of the send already, as a failed fallback's does.
	case ctx.Err() != nil:
		return nil, outcome.Canceled(ctx, failure)
	}
	return g.take(), failure
}
