package redislimiter

import (
	"fmt"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// Inspect gives the settings, the calls queued in this process, and whether Redis answers. The
// tokens of each key are in Redis, which it does not contact.
func (l *Limiter) Inspect() inspect.Details {
	s := l.load()
	if l.local == nil {
		return inspect.Details{}
	}
	// The options that it has in common with a local rate have the same effects and the same traps.
	d := limiter.NewRate(limiter.RateOptions{
		Limit: s.Limit, Period: s.Period, Burst: s.Burst, MaxWait: s.MaxWait, MaxQueue: s.MaxQueue,
		Key: s.Key, MaxKeys: s.MaxKeys, Cost: s.Cost, MaxPause: s.MaxPause,
	}).Inspect()
	d.Settings = append(d.Settings, inspect.Setting{Name: "Timeout", Value: s.Timeout.String()}, inspect.Setting{Name: "Fallback", Value: s.Fallback.String()})
	queued := d.Bounds
	d.Bounds = func(at inspect.Place, inner inspect.Bounds) inspect.Bounds { return queued(at, inner).Wait(s.Timeout) }
	d.States = func(yield func(inspect.State) bool) {
		state := inspect.State{Kind: "rate", Status: "shared", Readings: []inspect.Reading{{Name: "queued", Value: float64(l.queued())}}}
		if l.health.gauge().Value > 0 {
			state.Status, state.Health = "unavailable", inspect.Degraded
			state.Reason = fmt.Sprintf("Redis does not answer in time (Timeout is %v, Fallback is %v)", s.Timeout, s.Fallback)
			if s.Fallback == Reject {
				state.Health = inspect.Failing
			}
		}
		yield(state)
	}
	return d
}
