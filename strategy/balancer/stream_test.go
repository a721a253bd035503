package balancer_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
)

// opener returns a function that opens a stream, and gives it with its endpoint.
func opener(t *testing.T, opts balancer.Options[*pipeline.Lease]) func() (*pipeline.Lease, string) {
	p := pipeline.Must(pipeline.New(pipeline.Options{}, balancer.New(opts))).WithLease(func(l *pipeline.Lease) *pipeline.Lease { return l })
	return func() (lease *pipeline.Lease, endpoint string) {
		lease, err := p.Execute(t.Context(), func(ctx context.Context) (*pipeline.Lease, error) {
			endpoint = balancer.Chosen(ctx)
			return new(pipeline.Lease), nil
		})
		require.NoError(t, err)
		return lease, endpoint
	}
}

func TestStreamsThatEndAlikeEverywhereEjectNothing(t *testing.T) {
	for _, end := range []error{nil, context.Canceled, context.DeadlineExceeded, errDown, outcome.Mark(errDown, outcome.KindAnswered)} {
		synctest.Test(t, func(t *testing.T) {
			pool := manyEndpoints(20)
			open := opener(t, balancer.Options[*pipeline.Lease]{Pool: pool, OnStateChange: func(c balancer.StateChange) { t.Errorf("%v: %s", end, c.Reason) }})
			for range 500 {
				lease, _ := open()
				time.Sleep(time.Minute)
				lease.End(end)
			}
			assert.Zero(t, pool.Endpoints()[0].InFlight)
		})
	}
}

func TestAStreamThatItsReaderLeavesEndsARunOfBrokenOnes(t *testing.T) {
	pool := tiersOf("a", "b")
	open := opener(t, balancer.Options[*pipeline.Lease]{Pool: pool})
	for i := range 200 {
		lease, _ := open()
		lease.End(map[bool]error{true: errDown, false: context.Canceled}[i%10 == 0])
	}
	assert.Equal(t, balancer.Serving, stateOf(pool, "a"))
}

func TestAnEndpointThatBrokeItsStreamsReturnsOnceOneHasLasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tiersOf("a", "b")
		open := opener(t, balancer.Options[*pipeline.Lease]{Pool: pool, OnStateChange: func(c balancer.StateChange) {
			if c.To == balancer.Ejected {
				panic("a stream may end with no caller to take this")
			}
		}})
		for range 5 {
			lease, _ := open()
			time.Sleep(10 * time.Second)
			lease.End(errDown)
		}
		for second := range 60 {
			if second <= 20 {
				require.Equal(t, balancer.Ejected, stateOf(pool, "a"), second)
			}
			open()
			time.Sleep(time.Second)
		}
		assert.Equal(t, balancer.Serving, stateOf(pool, "a"), "no stream has ended")
	})
}

func TestAReaderThatClosesABodyLateEjectsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tiersOf("a", "b")
		open := opener(t, balancer.Options[*pipeline.Lease]{Pool: pool})
		lease, _ := open()
		lease.End(nil)
		for range 20 {
			lease, endpoint := open()
			require.Equal(t, "a", endpoint)
			time.Sleep(500 * time.Millisecond)
			lease.End(context.Canceled)
		}
	})
}
