package breaker_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/telemetry"
)

var host = pipeline.NewKey[string]("host")

func hostOf(ctx context.Context) string {
	h, _ := host.Get(ctx)
	return h
}

func perHost(opts options, maxKeys int) options {
	opts.Circuits = breaker.NewCircuits(breaker.CircuitsOptions{Key: hostOf, MaxKeys: maxKeys})
	return opts
}

func (r rig) to(key string) rig { return r.with(host.With(r.ctx, key)) }

// gauges returns the number of circuits in each state that has any.
func gauges(opts options) map[string]int64 {
	counts := map[string]int64{}
	for _, g := range pipeline.Inspect(breaker.New(opts)).Measure() {
		if g.Value != 0 {
			counts[g.State] = g.Value
		}
	}
	return counts
}

func TestCircuitsDefaultsNeedOnlyAKey(t *testing.T) {
	opts := breaker.CircuitsDefaults()
	require.ErrorContains(t, opts.Validate(), "Key is nil")
	opts.Key = hostOf
	require.NoError(t, opts.Validate())
	assert.Equal(t, 1024, opts.MaxKeys)
}

func TestEachKeyHasItsOwnCircuit(t *testing.T) {
	opts := perHost(inARow(2), 10)
	r := newRig(t, opts)
	r.to("a").play("x")
	r.to("b").play("x.")
	r.to("a").play("x")
	r.to("a").rejection()
	r.to("b").play(".")
	r.play(".")
	assert.Equal(t, breaker.Open, opts.Circuits.State("a"))
	assert.Equal(t, breaker.Closed, opts.Circuits.State("b"))
	assert.Contains(t, r.events.Named(breaker.OnCircuitOpened)[0].Attrs, slog.String("circuit.key", "a"))
}

func TestKeyReadsAPropertySetByAnOuterLayer(t *testing.T) {
	opts := perHost(inARow(1), 1)
	newRig(t, opts, pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
		host.Set(ctx, "a")
		return next.Call(ctx)
	})).play("x")
	assert.Equal(t, breaker.Open, opts.Circuits.State("a"))
}

func TestFloodOfKeysReplacesOnlyIdleCircuits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := perHost(inARow(1), 4)
		r := newRig(t, opts)
		r.to("open").play("x")
		require.NoError(t, opts.Circuits.Isolate("isolated"))
		busy := r.to("busy").hold()
		flood := func() {
			for i := range 200 {
				r.to(strconv.Itoa(i)).play(".")
			}
		}
		flood()
		busy(errDown)
		assert.Equal(t, map[string]int64{"closed": 1, "open": 2, "isolated": 1}, gauges(opts))

		time.Sleep(5 * time.Second)
		flood()
		assert.Equal(t, map[string]int64{"closed": 3, "isolated": 1}, gauges(opts))
	})
}

func TestKeyWithoutRoomDoesNotPayForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hosts = 1024
		opts := perHost(inARow(2), hosts)
		r := newRig(t, opts)
		for i := range hosts {
			defer r.to(strconv.Itoa(i)).hold()(nil)
		}
		r.to("dead").play("xxx")
		r.to("healthy").play(".")
		assert.Equal(t, map[string]int64{"closed": hosts}, gauges(opts))
	})
}

func TestControlOfOneKeyTouchesNoOther(t *testing.T) {
	opts := perHost(inARow(2), 1)
	r, circuits := newRig(t, opts), opts.Circuits
	r.to("a").play("x")
	assert.Equal(t, breaker.Closed, circuits.State("b"))
	circuits.Close("b")
	r.to("a").play("x")
	require.Equal(t, breaker.Open, circuits.State("a"), "neither replaced its circuit")

	require.NoError(t, circuits.Isolate("a"))
	require.EqualError(t, circuits.Isolate("b"), "no room for another circuit: MaxKeys is 1")
	r.to("c").play(".")
	assert.Equal(t, breaker.Isolated, r.to("a").rejection().State)
	circuits.Close("a")
	r.to("a").play(".")

	require.NoError(t, circuits.Isolate(""))
	assert.Equal(t, breaker.Isolated, r.rejection().State)
}

func TestPanicLeavesACircuitReplaceable(t *testing.T) {
	opts := perHost(inARow(1), 1)
	assert.Panics(t, func() { _ = newRig(t, opts).to("a").call(func(context.Context) (int, error) { panic("boom") }) })
	assert.NoError(t, opts.Circuits.Isolate("b"))
}

func TestConfigureKeepsCircuitsAndRefusesBadOptions(t *testing.T) {
	circuits := perHost(inARow(1), 1).Circuits
	require.NoError(t, circuits.Isolate("a"))
	require.ErrorContains(t, circuits.Configure(breaker.CircuitsOptions{MaxKeys: 2}), "Key is nil")
	require.Error(t, circuits.Isolate("b"))
	require.NoError(t, circuits.Configure(breaker.CircuitsOptions{Key: hostOf, MaxKeys: 2}))
	require.NoError(t, circuits.Isolate("b"))
	assert.Equal(t, breaker.Isolated, circuits.State("a"))
	assert.ErrorContains(t, new(breaker.Circuits).Isolate("a"), "Key is nil")
}

func TestKeysControlAndGaugesAreSafeTogether(t *testing.T) {
	opts := perHost(options{ConsecutiveFailures: 1, BreakDuration: 1}, 3)
	r := newRig(t, opts)
	var wg sync.WaitGroup
	for g := range 6 {
		wg.Go(func() {
			for i := range 200 {
				key := strconv.Itoa((g + i) % 7)
				if i%5 == 0 && opts.Circuits.Isolate(key) == nil {
					opts.Circuits.Close(key)
				}
				err := r.to(key).call(fail)
				assert.LessOrEqual(t, gauges(opts)["open"], int64(3+1))
				assert.Error(t, err)
			}
		})
	}
	wg.Wait()
}

func TestGaugesListEveryStateOnce(t *testing.T) {
	opts := inARow(1)
	opts.Circuit = new(breaker.Circuit)
	assert.Equal(t, []telemetry.Gauge{
		{Name: telemetry.GaugeCircuits, State: "closed", Value: 1, Owner: opts.Circuit},
		{Name: telemetry.GaugeCircuits, State: "open", Owner: opts.Circuit},
		{Name: telemetry.GaugeCircuits, State: "half_open", Owner: opts.Circuit},
		{Name: telemetry.GaugeCircuits, State: "isolated", Owner: opts.Circuit},
	}, pipeline.Inspect(breaker.New(opts)).Measure())
}
