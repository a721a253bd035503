package otelpipeline_test

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func limited(limit int) pipeline.Strategy[int] {
	return limiter.New(limiter.Options[int]{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: limit, MaxQueue: 10})})
}

// occupy starts calls that last until the test ends.
func occupy(t *testing.T, p *pipeline.Pipeline[int], calls int) {
	t.Helper()
	for range calls {
		go func() {
			_, _ = p.Execute(t.Context(), func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return 0, ctx.Err()
			})
		}()
	}
	synctest.Wait()
}

// values lists the values of an instrument's series.
func (s *sdk) values(name string) (values []int64) {
	for _, v := range s.gauge(name) {
		values = append(values, v)
	}
	return values
}

func TestCountsOfPipelinesInOneSeriesAddUp(t *testing.T) {
	dropInstance := sdkmetric.NewView(sdkmetric.Instrument{Name: "*"},
		sdkmetric.Stream{AttributeFilter: attribute.NewDenyKeysFilter("pipeline.instance")})
	for name, c := range map[string]struct {
		first, second pipeline.Options
		twoListeners  bool
	}{
		"unnamed":          {},
		"one name":         {first: pipeline.Options{Name: "a"}, second: pipeline.Options{Name: "a"}},
		"instance dropped": {first: pipeline.Options{Instance: "1"}, second: pipeline.Options{Instance: "2"}},
		"two listeners":    {twoListeners: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSDK(t, dropInstance).withoutLogs()
				c.first.Listeners = []telemetry.Listener{s.listener()}
				if c.second.Listeners = c.first.Listeners; c.twoListeners {
					c.second.Listeners = []telemetry.Listener{s.listener()}
				}
				start := func(opts pipeline.Options, limit, calls int) {
					own := fixed[int](telemetry.Gauge{Name: "own", Value: int64(limit), Additive: true})
					occupy(t, pipeline.Must(pipeline.New(opts, breaker.New(breaker.Defaults[int]()), limited(limit), own)), calls)
				}
				start(c.first, 3, 4)
				start(c.second, 5, 7)

				for name, want := range map[string]int64{telemetry.GaugeInFlight: 8, telemetry.GaugeLimit: 8, telemetry.GaugeQueued: 3, "own": 8} {
					assert.Equal(t, []int64{want}, s.values(name), name)
					sum, ok := s.metric(name).Data.(metricdata.Sum[int64])
					assert.True(t, ok && !sum.IsMonotonic, name)
				}
				assert.ElementsMatch(t, []int64{2, 0, 0, 0}, s.values(telemetry.GaugeCircuits))
			})
		})
	}
}

func TestQueueDelayIsTheLongestOfASeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t).withoutLogs()
		l := s.listener()
		for range 2 {
			occupy(t, watched(l, limited(1)), 2)
			time.Sleep(125 * time.Millisecond)
		}
		delay, ok := s.metric(telemetry.GaugeQueueDelay).Data.(metricdata.Gauge[float64])
		require.True(t, ok)
		require.Len(t, delay.DataPoints, 1)
		assert.InDelta(t, 0.25, delay.DataPoints[0].Value, 0)
		assert.Equal(t, "s", s.metric(telemetry.GaugeQueueDelay).Unit)
	})
}

func TestSharedStateCountsOnceInASeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t).withoutLogs()
		l := s.listener()
		limit, circuit, state := limiter.Options[int]{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 10})}, breaker.Defaults[int](), new(int)
		circuit.Circuit = new(breaker.Circuit)
		for _, calls := range []int{3, 5} {
			own := fixed[int](telemetry.Gauge{Name: "own", Value: 4, Additive: true, Owner: state})
			occupy(t, watched(l, breaker.New(circuit), breaker.New(circuit), limiter.New(limit), own), calls)
		}
		assert.Equal(t, []int64{8}, s.values(telemetry.GaugeInFlight))
		assert.Equal(t, []int64{10}, s.values(telemetry.GaugeLimit))
		assert.Equal(t, []int64{4}, s.values("own"))
		assert.ElementsMatch(t, []int64{1, 0, 0, 0}, s.values(telemetry.GaugeCircuits))
	})
}

func TestOwnerThatCannotBeComparedIsIgnored(t *testing.T) {
	s, readings := newSDK(t), []telemetry.Gauge{{Name: "own", Value: 1, Additive: true, Owner: []int{1}}}
	l := s.listener()
	p := watched(l, fixed[int](readings...), fixed[int](readings...))
	l.Watch(telemetry.Source{Pipeline: "users", Strategy: "custom"}, func() ([]telemetry.Gauge, bool) { return readings, true })
	assert.Equal(t, []int64{3}, s.values("own"))
	runtime.KeepAlive(p)
}

func TestCountIsNeverDoubledWhileNamesAreAdded(t *testing.T) {
	s := newSDK(t)
	l := s.listener()
	p := watched(l, limited(3))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for i := range 50 {
				watched(l, fixed[int](telemetry.Gauge{Name: "g" + strconv.Itoa(i)}))
				assert.Equal(t, []int64{3}, s.values(telemetry.GaugeLimit))
			}
		})
	}
	group.Wait()
	runtime.KeepAlive(p)
}

func TestIdleCircuitIsExportedAsHalfOpenAfterItsBreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		p := s.pipeline(breaker.New(breaker.Options[int]{ConsecutiveFailures: 1, BreakDuration: 5 * time.Second}))
		_, _ = p.Execute(t.Context(), failing(1, assert.AnError))
		time.Sleep(24 * time.Hour)
		const state = "pipeline.name=users,strategy.name=breaker,strategy.state="
		assert.Subset(t, s.gauge(telemetry.GaugeCircuits), map[string]int64{state + "open": 0, state + "half_open": 1})
		runtime.KeepAlive(p)
	})
}
