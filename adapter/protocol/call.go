package protocol

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// ErrRepeated is the error of a send that [Call.Send] has refused. It matches [outcome.ErrRejected].
// An adapter gives its caller the outcome of the real send in its place.
var ErrRepeated = fmt.Errorf("the request must not be sent again: %w", outcome.ErrRejected)

// Call is one request through all its attempts. It tells the pipeline which repeats are safe, and
// refuses the others if a strategy makes them anyway. Set its fields before the first send. It is safe
// for concurrent use, and must not be copied.
type Call struct {
	// Caller is the context that the pipeline is given. A hedge around it is told of an [Unsafe] send.
	Caller context.Context
	Safety Safety
	// Alone keeps the sends from overlapping, as those of an [Unsafe] request never do.
	Alone bool
	// MaxWait is the longest pause to wait for. After a longer one there is no retry, unless at
	// another endpoint.
	MaxWait time.Duration
	// Pooled says that the call's own pipeline has a balancer.
	Pooled bool

	mu       sync.Mutex
	inFlight chan struct{} // closed when a send that must be alone has ended
	closed   bool          // nothing more may be sent
	unknown  bool          // an unsafe request was lost
	settled  bool          // the server's last word has come since the latest send began
	number   int           // of the next send
	endpoint string        // that a keyed request is tied to, while ties is not 0
	ties     int
	untie    func() // lifts the limit that the ties put on the pipeline
}

// Send calls send, unless the request must not be sent again, and then it returns [ErrRepeated]. Call it
// in the pipeline's operation, with that context. Send gets the number of sends before it, which starts
// again from 0 after a good answer.
func (c *Call) Send(ctx context.Context, send func(number int) Report) error {
	number, lift, err := c.begin(ctx)
	if err != nil {
		return err
	}
	var r Report
	defer func() { c.end(ctx, r, lift) }()
	r = send(number)
	return nil
}

func (c *Call) begin(ctx context.Context) (number int, lift func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A quick refusal could win a race, and have the real send cancelled.
	for c.inFlight != nil {
		if ended := c.awaitSend(ctx); !ended {
			return 0, nil, ErrRepeated
		}
	}
	if c.closed || c.Safety == Keyed && !c.mayGoTo(ctx) {
		return 0, nil, ErrRepeated
	}
	if c.Safety == Unsafe {
		if won := pipeline.Claim(c.Caller); !won {
			return 0, nil, ErrRepeated
		}
	}
	if c.Safety == Unsafe || c.Alone {
		lift = pipeline.LimitRepeats(ctx, pipeline.RepeatByCaller, reasonInFlight)
		c.inFlight = make(chan struct{})
	}
	if c.Safety == Keyed {
		c.tie(ctx)
	}
	c.settled = false
	c.number++
	return c.number - 1, lift, nil
}

// awaitSend waits for the send in flight, without the lock. It returns false if ctx ends first.
func (c *Call) awaitSend(ctx context.Context) bool {
	ended := c.inFlight
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-ended:
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *Call) end(ctx context.Context, r Report, lift func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.settles() {
		c.settled, c.number = true, 0
	}
	if c.Safety == Keyed && !r.keepsEndpoint() {
		c.ties = max(c.ties-1, 0)
	}
	if c.untie != nil && (c.ties == 0 || c.settled && (!r.Accepted || !c.Pooled)) {
		c.untie()
		c.untie, c.ties = nil, 0
	}
	canMove := r.Wait > c.MaxWait && c.Pooled && c.untie == nil && hasAlternative(ctx)
	repeat, reason := c.decide(r, canMove)
	if repeat != pipeline.RepeatAnywhere {
		pipeline.LimitRepeats(ctx, repeat, reason)
	}
	if repeat == pipeline.RepeatAnywhere && r.Wait > 0 && r.Kind.IsFault() && (c.untie != nil || !hasAlternative(ctx)) {
		pipeline.From(ctx).Postpone(r.Wait) // A hedge would go to the server that has asked for a pause.
	}
	c.closed = c.closed || repeat >= pipeline.RepeatByCaller
	c.unknown = c.unknown || repeat == pipeline.RepeatNever
	if lift != nil {
		lift()
		close(c.inFlight)
		c.inFlight = nil
	}
}

// mayGoTo stops a hedge that was given another endpoint before the first send tied the request to one.
func (c *Call) mayGoTo(ctx context.Context) bool {
	return c.untie == nil || c.endpoint == endpointOf(ctx)
}

func (c *Call) tie(ctx context.Context) {
	if c.untie == nil {
		c.endpoint, c.ties = endpointOf(ctx), 0
		c.untie = pipeline.LimitRepeats(ctx, pipeline.RepeatSameEndpoint, reasonKeyed)
	}
	c.ties++
}

func endpointOf(ctx context.Context) string {
	if choice := pipeline.ChoiceOf(ctx); choice != nil {
		return choice.Endpoint
	}
	return ""
}

func hasAlternative(ctx context.Context) bool {
	choice := pipeline.ChoiceOf(ctx)
	return choice != nil && choice.HasAlternative()
}

// Done says that the pipeline has returned an answer. If that is the server's last word, a retry or a waiter
// around the client may judge it.
func (c *Call) Done() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.untie != nil && c.settled {
		c.untie()
		c.untie = nil
	}
}

// Err returns the error for the caller, given the pipeline's. It matches [outcome.ErrUnknown] if
// the request may have taken effect, and another call could make it do so twice.
func (c *Call) Err(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unknown || c.Pooled && c.untie != nil {
		return Unknown(err)
	}
	return err
}

// Broken returns the error for an answer that breaks off after the pipeline has returned it, as a body
// may. The caller is left with no answer to judge, so a write counts as lost.
func (c *Call) Broken(err error) error {
	if c.Safety == Idempotent || c.Safety == Keyed && !c.Pooled {
		return err
	}
	pipeline.LimitRepeats(c.Caller, pipeline.RepeatNever, reasonLost)
	return cause.Pair("%v%.0v", err, outcome.ErrUnknown) // The caller has had the answer's start, so the text stays.
}

// Unknown returns an error that matches both err and [outcome.ErrUnknown]. Nil stays nil.
func Unknown(err error) error {
	if err == nil || errors.Is(err, outcome.ErrUnknown) {
		return err
	}
	return cause.Pair("%v (%v)", err, outcome.ErrUnknown)
}
