package balancer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/failover"
	"github.com/holdfast/holdfast/pipeline"
)

// Chosen returns the name of the endpoint that the nearest balancer has given this attempt, or ""
// outside one. It also serves as the Key of circuits or of a limiter inside the balancer.
func Chosen(ctx context.Context) string {
	if c, ok := failover.Of(pipeline.From(ctx).Context).(*choice); ok {
		return c.endpoint.name
	}
	return ""
}

// choice is the context of a call to one endpoint.
type choice struct {
	context.Context
	pool     *Pool
	endpoint *endpoint
	isProbe  bool
	isLast   bool // every endpoint has refused, so the call may wait for this one

	wouldWait, untimed atomic.Bool
}

func (c *choice) Value(key any) any {
	if _, ok := key.(failover.AttemptKey); ok {
		return c
	}
	return c.Context.Value(key)
}

// String keeps fmt from printing the fields, which other goroutines change.
func (c *choice) String() string {
	return pipeline.Context{Context: c.Context}.String() + ".WithEndpoint"
}

func (c *choice) MoveOn() bool {
	if c.isLast || len(c.pool.table.Load().all) < 2 || !pipeline.From(c.Context).Repeatable() {
		return false
	}
	c.wouldWait.Store(true)
	return true
}

func (c *choice) HasAlternative() bool {
	t := c.pool.table.Load()
	return t.servesBesides(c.endpoint) || slices.ContainsFunc(t.resting, func(e *endpoint) bool { return e != c.endpoint })
}

func (c *choice) IgnoreLatency() { c.untimed.Store(true) }

// maxTried bounds the endpoints that an execution remembers having tried.
const maxTried = 64

// execution is what the attempts of one execution share. It has room for its first choice, so
// that a call with no retry allocates once.
type execution struct {
	mu    sync.Mutex
	first choice
	tried []*endpoint // the latest is last
	room  [2]*endpoint
	polls int64
}

// choose returns the endpoint for an attempt that those in refused have turned down, or nil.
func (x *execution) choose(ctx pipeline.Context, p *Pool, now time.Duration, refused []*endpoint) *choice {
	x.mu.Lock()
	defer x.mu.Unlock()
	c := &x.first
	if c.pool == nil {
		x.tried = x.room[:0]
	} else {
		c = new(choice)
		failover.TakeWait(ctx) // It was about an earlier attempt.
		if polls := failover.Polls(ctx); polls != x.polls {
			x.polls, x.tried = polls, x.tried[:0]
		}
	}
	s := search{pool: p, table: p.table.Load(), random: ctx.Randomizer(), now: now, tried: x.tried, refused: refused}
	e, isProbe := s.run()
	if e == nil {
		return nil
	}
	if len(x.tried) > 0 {
		x.tried = slices.DeleteFunc(x.tried[max(len(x.tried)+1-maxTried, 0):], func(t *endpoint) bool { return t == e })
	}
	x.tried = append(x.tried, e)
	c.Context, c.pool, c.endpoint, c.isProbe = ctx.Context, p, e, isProbe
	if c.Context == nil {
		c.Context = context.Background()
	}
	return c
}
