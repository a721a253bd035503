package chaos_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/chaos"
)

func TestOnlyADrawBelowTheRateInjects(t *testing.T) {
	for _, c := range []struct {
		rate, draw float64
		want       error
	}{{0, 0, nil}, {0.5, 0.49, errA}, {0.5, 0.5, nil}, {1, 1, errA}} {
		r := rig{Options: pipeline.Options{Randomizer: randomizer.Fixed(c.draw)}}
		assert.Equal(t, c.want, r.run(t.Context(), chaos.New(options{Enabled: true, InjectionRate: c.rate, Err: errA})).Err, c)
	}
}

func TestSeededRunRepeatsAndLayersThatAreOffDoNotShiftIt(t *testing.T) {
	hits := func(layers ...pipeline.Strategy[int]) (list []int) {
		r := rig{Options: pipeline.Options{Randomizer: randomizer.Seeded(1)}}
		layers = append(layers, chaos.New(options{Name: "on", Enabled: true, InjectionRate: 0.2, Err: errA}))
		for i := range 2000 {
			if r.run(t.Context(), layers...).Err != nil {
				list = append(list, i)
			}
		}
		return list
	}
	want := hits()
	assert.InDelta(t, 400, len(want), 60)
	assert.Equal(t, want, hits(
		chaos.New(options{InjectionRate: 1, Err: errA}),
		chaos.New(options{Enabled: true, Err: errA}),
		always(options{Err: errA, Switch: new(chaos.Switch)}),
	))
}

func TestOneSwitchServesPipelinesOfAnyType(t *testing.T) {
	var sw chaos.Switch
	typed := always(options{Err: errA, Switch: &sw})
	disabled := chaos.New(options{InjectionRate: 1, Err: errA, Switch: &sw})
	untyped := pipeline.Must(pipeline.New(pipeline.Options{}, chaos.New(chaos.Options[any]{Enabled: true, InjectionRate: 1, Err: errA, Switch: &sw})))
	for _, on := range []bool{false, true, false} {
		sw.Set(on)
		assert.Equal(t, on, new(rig).run(t.Context(), typed).Err != nil)
		assert.Equal(t, on, pipeline.Run(t.Context(), untyped, func(context.Context) error { return nil }) != nil)
		require.NoError(t, new(rig).run(t.Context(), disabled).Err)
	}
}

func TestSwitchCanBeSetDuringCallsAndFromTheHook(t *testing.T) {
	var sw chaos.Switch
	s := always(options{Err: errA, Switch: &sw, OnInjected: func(chaos.Injected) { sw.Set(false) }})
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 100 {
				sw.Set(true)
				var r rig
				assert.Equal(t, r.run(t.Context(), s).Err == nil, r.calls == 1)
			}
		})
	}
	wg.Wait()
	assert.NoError(t, new(rig).run(t.Context(), s).Err)
}
