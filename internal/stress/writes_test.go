package stress

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/strategy/waiter"
)

// executionsPerNest scales this test with the other, whose executions are far shallower.
const executionsPerNest = 10

var errWrite = errors.New("the write failed")

type step = func(context.Context) error

// nest is three executions, each inside the operation of the one before, around one write.
type nest struct {
	*dice
	outline []string

	mu           sync.Mutex
	runs, writes int
}

func TestAnUnrepeatableOperationRunsAtMostOnceAtAnyDepth(t *testing.T) {
	met := make(map[string]int)
	for i := range uint64(size()/executionsPerNest + 1) {
		seed := *firstSeed + i
		n := &nest{dice: newDice(seed, 0)}
		synctest.Test(t, func(t *testing.T) {
			run := n.write()
			for range 3 {
				run = n.level(run)
			}
			_ = run(t.Context())
		})
		require.LessOrEqual(t, n.writes, 1, "seed %d, from the inside out:\n%s", seed, strings.Join(n.outline, "\n"))
		met["a write"] += n.writes
		met["a repeat before the write"] += min(max(n.runs-1, 0), 1)
	}
	if size() >= quick {
		for what, times := range met {
			assert.Greater(t, times, size()/executionsPerNest/5, "the run seldom met %s", what)
		}
	}
}

// write returns the innermost operation. Its preparation may fail, and be repeated or hedged.
func (n *nest) write() step {
	adapter := n.percent(30)
	n.outline = append(n.outline, fmt.Sprint("the write goes through an adapter: ", adapter))
	return func(ctx context.Context) error {
		n.count(&n.runs)
		time.Sleep(n.ticks(0, 3))
		if n.percent(25) {
			return errWrite
		}
		if adapter {
			return n.send(ctx)
		}
		pipeline.SetRepeatable(ctx, false)
		if err := ctx.Err(); err != nil { // As with a real client, a done context sends nothing.
			return err
		}
		if n.percent(15) {
			pipeline.SetRepeatable(ctx, true)
			return errWrite
		}
		return n.takeEffect()
	}
}

// send writes as an adapter does. The answer is always lost, since an outer layer may judge one that came.
func (n *nest) send(ctx context.Context) error {
	call := protocol.Call{Caller: ctx}
	return call.Err(pipeline.Run(ctx, n.pipeline(), func(ctx context.Context) (err error) {
		refusal := call.Send(ctx, func(int) protocol.Report {
			if n.percent(15) {
				err = errWrite
				return protocol.Report{Delivery: protocol.Unsent}
			}
			err = errors.Join(n.takeEffect(), errWrite)
			return protocol.Report{Delivery: protocol.Lost}
		})
		return errors.Join(refusal, err)
	}))
}

func (n *nest) takeEffect() error {
	n.count(&n.writes)
	time.Sleep(n.ticks(0, 6))
	return pick(n.dice, nil, errWrite, errWrite, outcome.ErrRejected, context.DeadlineExceeded, outcome.WithRetryAfter(errWrite, tick))
}

func (n *nest) count(counter *int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	*counter++
}

// level puts one more execution around inner.
func (n *nest) level(inner step) step {
	op := inner
	if n.percent(30) { // An operation may hide the error that it got, and derive its own context.
		op = func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			if inner(ctx) != nil {
				return errWrite
			}
			return nil
		}
	}
	if n.percent(25) {
		n.outline = append(n.outline, "retry.Do")
		return func(ctx context.Context) error { return retry.Do(ctx, op, retry.WithConstantDelay(tick)) }
	}
	p := n.pipeline()
	for _, d := range p.Describe() {
		n.outline = append(n.outline, d.Kind+" "+d.Summary)
	}
	n.outline = append(n.outline, "--")
	return func(ctx context.Context) error { return pipeline.Run(ctx, p, op) }
}

func (n *nest) pipeline() *pipeline.Pipeline[any] {
	var layers []pipeline.Strategy[any]
	for range n.between(1, 3) {
		layers = append(layers, n.layer())
	}
	return pipeline.Must(pipeline.New(pipeline.Options{}, layers...))
}

func (n *nest) layer() pipeline.Strategy[any] {
	anything := maybe(n.dice, predicate.Predicate[any](func(predicate.Arguments[any]) bool { return true }))
	pool := balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "a"}, {Name: "b"}, {Name: "c"}}})
	switch n.between(1, 9) {
	case 1, 2:
		return hedge.New(hedge.Options[any]{MaxHedgedAttempts: n.between(1, 2), Delay: n.ticks(0, 2), ShouldHandle: anything, Unbudgeted: true})
	case 3:
		return balancer.New(balancer.Options[any]{Pool: pool})
	case 4:
		stack := standard.Defaults[any]()
		stack.Pool, stack.ShouldHandle, stack.Retry.MaxRetryAttempts = pool, anything, 1
		return standard.New(stack)
	case 5:
		return timeout.New(timeout.Options[any]{Timeout: n.ticks(1, 8)})
	case 6:
		return limiter.New(limiter.Options[any]{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: n.between(0, 2)})})
	case 7:
		never := waiter.Acceptor[any]{State: waiter.Success, Matcher: func(predicate.Arguments[any]) bool { return false }}
		return waiter.New(waiter.Options[any]{Acceptors: []waiter.Acceptor[any]{never}, MaxAttempts: 2, MinDelay: tick, MaxDelay: tick})
	}
	return retry.New(retry.Options[any]{MaxRetryAttempts: n.between(1, 2), Delay: n.ticks(0, 2), ShouldHandle: anything})
}
