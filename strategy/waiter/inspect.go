package waiter

import (
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/options"
)

func (s *strategy[T]) Inspect() inspect.Details {
	return inspect.Details{
		Name: s.Name, Kind: kind, Summary: s.summary(),
		Settings: options.Settings("", s.Options), Warnings: s.warnings, Bounds: s.bounds,
	}
}

func (o *Options[T]) warnings(at inspect.Place) []inspect.Warning {
	if at.Timeout == 0 || o.MaxWait < at.Timeout {
		return nil
	}
	return []inspect.Warning{options.Warnf("MaxWait", "is %v, which has no effect inside a time limit of %v", o.MaxWait, at.Timeout)}
}

// doublings is more than any delay takes to reach its MaxDelay.
const doublings = 64

func (o *Options[T]) bounds(_ inspect.Place, inner inspect.Bounds) inspect.Bounds {
	polls := o.MaxAttempts
	if most := o.pollsInMaxWait(); most > 0 {
		most += o.closingPolls(inner.Time)
		if polls == 0 || most < polls {
			polls = most
		}
	}
	b := inner.Repeat(polls)
	for n := range min(polls-1, doublings) {
		b = b.Wait(min(backoff.Exponential(o.MinDelay, n), o.MaxDelay))
	}
	if rest := polls - 1 - doublings; rest > 0 {
		b = b.Wait(backoff.Linear(o.MaxDelay, rest-1))
	}
	if o.DelayGenerator != nil {
		b = b.WithCaveat("a waiter's DelayGenerator can change the number and the times of its polls")
	}
	return b.Within(o.MaxWait)
}

// closingPolls bounds the extra polls that fit after the planned last one, if a call takes up to longest. Each has
// under five eighths of the time of the one before, which had to leave room for it and a pause.
func (o *Options[T]) closingPolls(longest time.Duration) (n int) {
	room := o.MaxWait
	if longest > 0 && longest < room-longest/4 {
		room = longest + longest/4
	}
	for pause := max(min(o.MinDelay, o.MaxWait/20, time.Second), 1); room > pause; room = room / 8 * 5 {
		n++
	}
	return n
}

// pollsInMaxWait returns the most polls that the delays leave room for, or 0 for no limit.
func (o *Options[T]) pollsInMaxWait() int {
	if o.MaxWait <= 0 || o.MinDelay <= 0 {
		return 0
	}
	const firstAndLast = 2
	polls, left, delay := firstAndLast, o.MaxWait, o.MinDelay
	for ; !o.UseJitter && delay < o.MaxDelay && delay < left; delay = min(backoff.Exponential(delay, 1), o.MaxDelay) {
		polls, left = polls+1, left-delay
	}
	return polls + int(min((left-1)/delay, 1<<30))
}
