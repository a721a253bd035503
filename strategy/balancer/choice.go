package balancer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/pipeline"
)

// Chosen returns the name of the endpoint that the nearest balancer has given this attempt, or ""
// outside one. It also serves as the Key of circuits or of a limiter inside the balancer.
func Chosen(ctx context.Context) string {
	if c := pipeline.ChoiceOf(ctx); c != nil {
		return c.Endpoint
	}
	return ""
}

// choice is the [pipeline.Choice] of one call.
type choice struct {
	pipeline.Choice
	pool     *Pool
	endpoint *endpoint
	isProbe  bool
	isLast   bool // The call can go to no other endpoint, so it may wait for this one.

	wouldWait, untimed atomic.Bool
	ended              atomic.Bool // a result may keep the choice, but no balancer listens to it any more
}

func (c *choice) MoveOn() bool {
	if c.isLast || c.ended.Load() || len(c.pool.table.Load().all) < 2 {
		return false
	}
	c.wouldWait.Store(true)
	return true
}

func (c *choice) HasAlternative() bool {
	_, known := c.pool.waitBesides(c.endpoint, c.pool.now())
	return known
}

func (c *choice) IgnoreLatency() { c.untimed.Store(true) }

// maxTried bounds the endpoints that an execution remembers having tried.
const maxTried = 64

// execution is what the attempts of one execution share. It has room for its first choice, so
// that a call with no retry allocates once.
type execution struct {
	mu    sync.Mutex
	first choice
	later *history // nil until the second choice
}

type history struct {
	tried []*endpoint // the latest is last
	polls int
}

// choose returns the endpoint for an attempt that those in refused have turned down, or nil.
func (x *execution) choose(ctx pipeline.Context, p *Pool, now time.Duration, refused []*endpoint) *choice {
	x.mu.Lock()
	defer x.mu.Unlock()
	c, s := &x.first, search{pool: p, table: p.table.Load(), random: ctx.Randomizer(), now: now, refused: refused}
	if c.endpoint != nil {
		ctx.ReplaceHint(-1) // It was about an earlier attempt.
		c, s.tried = new(choice), x.triedSince(ctx.Account().Polls, refused)
	}
	if tied := ctx.TiedEndpoint(); tied != "" { // A write may have taken effect there, and no other endpoint would know.
		c.endpoint, c.isLast = s.table.find(tied), true
	} else {
		c.endpoint, c.isProbe = s.run()
	}
	if c.endpoint == nil {
		return nil
	}
	if h := x.later; h != nil {
		h.tried = slices.DeleteFunc(h.tried[max(len(h.tried)+1-maxTried, 0):], func(e *endpoint) bool { return e == c.endpoint })
		h.tried = append(h.tried, c.endpoint)
	}
	c.pool = p
	return c
}

// triedSince returns the endpoints tried since the last poll, given the number of polls so far.
func (x *execution) triedSince(polls int, refused []*endpoint) []*endpoint {
	if x.later == nil {
		x.later = &history{tried: []*endpoint{x.first.endpoint}}
	}
	if polls != x.later.polls {
		*x.later = history{polls: polls, tried: slices.Clone(refused)} // The waiter may be inside the balancer.
	}
	return x.later.tried
}

// find returns the endpoint of that name, or nil if it is drained or has left the pool.
func (t *table) find(name string) *endpoint {
	if i := slices.IndexFunc(t.all, func(e *endpoint) bool { return e.name == name }); i >= 0 {
		return t.all[i]
	}
	return nil
}
