package health_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/strategy/balancer/internal/health"
)

const usual = 10 * time.Millisecond

// pool has a route whose calls usually succeed, and two endpoints. No time passes in it.
type pool struct {
	routes health.Routes
	a, b   health.Record
}

func newPool() *pool {
	p := new(pool)
	p.give(&p.b, 200, health.Call{Result: health.Succeeded, Took: usual})
	return p
}

// give counts n calls like c, and returns how the last was judged.
func (p *pool) give(to *health.Record, n int, c health.Call) (judged health.Result) {
	for range n {
		call := c
		to.Begin()
		p.routes.Judge(&call, to)
		to.Add(&call)
		judged = call.Result
	}
	return judged
}

func TestACallerWhoLeavesCountsOnlyOnceTheCallIsOverdue(t *testing.T) {
	for _, left := range []health.Result{health.Canceled, health.OutOfTime} {
		p := newPool()
		assert.Equal(t, health.Unknown, p.give(&p.a, 1, health.Call{Result: left, Took: usual}))
		assert.Equal(t, health.Failed, p.give(&p.a, 1, health.Call{Result: left, Took: 2 * usual}))
		assert.Equal(t, health.Unknown, p.give(&p.a, 1, health.Call{Result: left, Took: 2 * usual, Tier: 1}), "another tier has its own times")
		assert.Equal(t, health.Failed, p.give(&p.a, 1, health.Call{Result: left, Took: time.Second, Tier: 1}))
	}
}

func TestFailuresCountForLessOnARouteThatOftenFails(t *testing.T) {
	p := newPool()
	p.give(&p.a, 5, health.Call{Result: health.Failed})
	assert.True(t, p.a.IsDown(5, 0))

	p.a.Clear()
	for range 100 {
		p.give(&p.b, 1, health.Call{Result: health.Failed})
		p.give(&p.b, 1, health.Call{Result: health.Declined})
	}
	p.give(&p.a, 10, health.Call{Result: health.Failed})
	assert.False(t, p.a.IsDown(5, 0))
	assert.InDelta(t, 1, p.a.Merit(0), 0)
}

func TestOnlyAnEndpointThatAnswersWhileItLosesCallsIsStrained(t *testing.T) {
	answer := health.Call{Result: health.Succeeded, Took: usual}
	for name, c := range map[string]struct {
		trouble  health.Call
		answers  int
		strained bool
	}{
		"it is overloaded": {health.Call{Result: health.Failed, Busy: true}, 1, true},
		"it is late":       {health.Call{Result: health.Succeeded, Took: 10 * usual}, 0, false},
		"it hangs":         {health.Call{Result: health.Failed, Busy: true}, 0, false},
		"it has a bug":     {health.Call{Result: health.Failed}, 1, false},
	} {
		p := newPool()
		p.give(&p.a, 10, c.trouble)
		p.give(&p.a, c.answers, answer)
		assert.Equal(t, c.strained, p.a.IsStrained(time.Second), name)
		assert.False(t, p.a.IsStrained(time.Minute), name)
		assert.Less(t, p.a.Merit(0), 0.05, name)
		assert.InDelta(t, 1, p.a.Merit(time.Minute), 0, name)
	}
}

func TestTheFirstSlowAnswersOfARouteAreNoSurprise(t *testing.T) {
	p := new(pool)
	p.give(&p.b, 10, health.Call{Result: health.Succeeded, Took: usual})
	p.give(&p.a, 5, health.Call{Result: health.Succeeded, Took: 100 * usual})
	assert.InDelta(t, 1, p.a.Merit(0), 0)
}
