package otelpipeline_test

import (
	"context"
	"log"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/otelpipeline"
)

const customSource = "pipeline.name=users,strategy.name=custom"

// gauge gives the value of each series of an instrument.
func (s *sdk) gauge(name string) map[string]int64 {
	values := map[string]int64{}
	data := s.metric(name).Data
	g, _ := data.(metricdata.Gauge[int64])
	sum, _ := data.(metricdata.Sum[int64])
	for _, p := range append(g.DataPoints, sum.DataPoints...) {
		values[encode(p.Attributes.ToSlice())] = p.Value
	}
	return values
}

// gauger is a strategy that passes calls on and has the gauges that it returns.
type gauger[T any] func() []telemetry.Gauge

func (g gauger[T]) Gauges() []telemetry.Gauge { return g() }

func (gauger[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	return next.Call(ctx)
}

func fixed[T any](gauges ...telemetry.Gauge) pipeline.Strategy[T] {
	return gauger[T](func() []telemetry.Gauge { return gauges })
}

func level[T any](value int64) pipeline.Strategy[T] {
	return fixed[T](telemetry.Gauge{Name: "level", Value: value})
}

func watched(l telemetry.Listener, strategies ...pipeline.Strategy[int]) *pipeline.Pipeline[int] {
	return pipeline.Must(pipeline.New(pipeline.Options{Name: "users", Listeners: []telemetry.Listener{l}}, strategies...))
}

func nest[T any](opts pipeline.Options, s pipeline.Strategy[T]) pipeline.Strategy[T] {
	return pipeline.Must(pipeline.New(opts, s)).AsStrategy()
}

func TestCircuitStateIsExported(t *testing.T) {
	s, opts := newSDK(t), breaker.Defaults[int]()
	opts.ConsecutiveFailures = 1
	p := s.pipeline(breaker.New(opts))
	const state = "pipeline.name=users,strategy.name=breaker,strategy.state="
	want := func(closed, open int64) map[string]int64 {
		return map[string]int64{
			state + "closed": closed, state + "open": open, state + "half_open": 0, state + "isolated": 0,
		}
	}
	assert.Equal(t, want(1, 0), s.gauge(telemetry.GaugeCircuits))
	_, _ = p.Execute(t.Context(), failing(1, assert.AnError))
	assert.Equal(t, want(0, 1), s.gauge(telemetry.GaugeCircuits))
	assert.Equal(t, "{circuit}", s.metric(telemetry.GaugeCircuits).Unit)
	runtime.KeepAlive(p)
}

func TestLimitAndCallsInFlightAndQueuedAreExported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t).withoutLogs()
		p := s.pipeline(limiter.New(limiter.Options[int]{Limiter: limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 2, MaxQueue: 5})}))
		expect := func(inFlight, queued int64) {
			synctest.Wait()
			for name, want := range map[string]int64{telemetry.GaugeLimit: 2, telemetry.GaugeInFlight: inFlight, telemetry.GaugeQueued: queued} {
				assert.Equal(t, map[string]int64{"pipeline.name=users,strategy.name=limiter": want}, s.gauge(name), name)
			}
		}
		done := make(chan int)
		for range 5 {
			go func() { _, _ = p.Execute(t.Context(), func(context.Context) (int, error) { return <-done, nil }) }()
		}
		expect(2, 3)
		close(done)
		expect(0, 0)
		runtime.KeepAlive(p)
	})
}

func TestStandardStackExportsTheGaugesOfItsParts(t *testing.T) {
	s, opts := newSDK(t), standard.Defaults[int]()
	opts.Name = "db"
	p := s.pipeline(standard.New(opts))
	_, err := p.Execute(t.Context(), func(context.Context) (int, error) {
		const source = "pipeline.name=users,strategy.name=db.limiter"
		assert.EqualValues(t, 1, s.gauge(telemetry.GaugeInFlight)[source])
		assert.Positive(t, s.gauge(telemetry.GaugeLimit)[source])
		assert.EqualValues(t, 1, s.gauge(telemetry.GaugeCircuits)["pipeline.name=users,strategy.name=db.breaker,strategy.state=closed"])
		return 0, nil
	})
	require.NoError(t, err)
}

func TestGaugesAreFoundThroughEveryWrapper(t *testing.T) {
	var bare pipeline.Options
	for name, c := range map[string]struct {
		strategy pipeline.Strategy[int]
		want     string
	}{
		"Named":        {pipeline.Named("x", level[int](7)), "pipeline.name=users,strategy.name=x"},
		"Adapt":        {pipeline.Adapt[int](level[any](7)), customSource},
		"Named Adapt":  {pipeline.Named("x", pipeline.Adapt[int](level[any](7))), "pipeline.name=users,strategy.name=x"},
		"nested twice": {nest(bare, nest(bare, level[int](7))), customSource},
		"Adapt nested": {pipeline.Adapt[int](nest(bare, level[any](7))), customSource},
		"nested name":  {nest(pipeline.Options{Name: "in", Instance: "2"}, level[int](7)), "pipeline.instance=2,pipeline.name=in,strategy.name=custom"},
	} {
		s := newSDK(t)
		p := s.pipeline(c.strategy).WithDiscard(func(int) {})
		runtime.GC()
		assert.Equal(t, map[string]int64{c.want: 7}, s.gauge("level"), name)
		runtime.KeepAlive(p)
	}
}

func TestUnnamedStrategiesOfOnePipelineAddUp(t *testing.T) {
	s := newSDK(t)
	p := s.pipeline(level[int](1), level[int](2), fixed[int]())
	assert.Equal(t, map[string]int64{customSource: 3}, s.gauge("level"))
	runtime.KeepAlive(p)
}

func TestGaugeThatIsNotAdditiveComesFromTheNewestLivePipeline(t *testing.T) {
	s := newSDK(t)
	l := s.listener()
	older, newer := watched(l, level[int](1)), watched(l, level[int](2))
	assert.Equal(t, map[string]int64{customSource: 2}, s.gauge("level"))
	runtime.KeepAlive(newer)
	runtime.GC()
	assert.Equal(t, map[string]int64{customSource: 1}, s.gauge("level"))
	runtime.KeepAlive(older)
}

func TestCollectedPipelineLeavesNothingWithTheProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		l := s.listener()
		for range 2 {
			p := watched(l, level[int](1))
			assert.Len(t, s.gauge("level"), 1)
			runtime.KeepAlive(p)
			runtime.GC()
			assert.Empty(t, s.gauge("level"))
			synctest.Wait()
			readers, registered := l.Watched()
			assert.Zero(t, readers)
			assert.False(t, registered)
		}
	})
}

func TestBuildingInALoopLeaksNothingThoughMetricsAreNeverCollected(t *testing.T) {
	l := newSDK(t).listener()
	for i := range 5000 {
		watched(l, pipeline.Named(strconv.Itoa(i), level[int](1)))
		if i%100 == 0 {
			runtime.GC()
		}
	}
	readers, _ := l.Watched()
	assert.LessOrEqual(t, readers, 200)
}

func TestNameThatAppearsLaterIsExportedFromTheNextCollection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		var gauges []telemetry.Gauge
		p := s.pipeline(gauger[int](func() []telemetry.Gauge { return gauges }))
		gauges = []telemetry.Gauge{{Name: "late", State: "a\xff", Value: 4}}
		s.gauge("late")
		synctest.Wait()
		assert.Equal(t, map[string]int64{"pipeline.name=users,strategy.name=custom,strategy.state=a\uFFFD": 4}, s.gauge("late"))
		runtime.KeepAlive(p)
	})
}

func TestInvalidAndExcessNamesAreDroppedButNoBuiltInOne(t *testing.T) {
	s, gauges := newSDK(t), []telemetry.Gauge{{Name: "not valid"}}
	for i := 2; i <= 65; i++ {
		gauges = append(gauges, telemetry.Gauge{Name: "g" + strconv.Itoa(i)})
	}
	p := s.pipeline(fixed[int](append(gauges, telemetry.Gauge{Name: telemetry.GaugeQueued})...))
	for name, want := range map[string]int{"not valid": 0, "g64": 1, "g65": 0, telemetry.GaugeQueued: 1} {
		assert.Len(t, s.gauge(name), want, name)
	}
	runtime.KeepAlive(p)
}

func TestErrorHandlerIsToldOfADroppedNameAndMayBuildAPipeline(t *testing.T) {
	s := newSDK(t)
	l := s.listener()
	var told []error
	var built *pipeline.Pipeline[int]
	// The default handler cannot be put back, since it forwards to the first one set.
	t.Cleanup(func() { otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Print(err) })) })
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		told, built = append(told, err), watched(l, level[int](1))
	}))

	watched(l, fixed[int](telemetry.Gauge{Name: "not valid"}))

	require.Len(t, told, 1)
	require.ErrorContains(t, told[0], `gauge "not valid" is dropped`)
	assert.Equal(t, map[string]int64{customSource: 1}, s.gauge("level"))
	runtime.KeepAlive(built)
}

func TestGaugeHasNoGapWhilePipelinesAreBuilt(t *testing.T) {
	s := newSDK(t)
	l := s.listener()
	p := watched(l, level[int](1))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for i := range 50 {
				watched(l, pipeline.Named("other", fixed[int](telemetry.Gauge{Name: "g" + strconv.Itoa(i)})))
				assert.Equal(t, map[string]int64{customSource: 1}, s.gauge("level"))
			}
		})
	}
	group.Wait()
	runtime.KeepAlive(p)
}

func TestZeroListenerWatchesNothing(t *testing.T) {
	assert.NotPanics(t, func() { watched(new(otelpipeline.Listener), level[int](1)) })
}
