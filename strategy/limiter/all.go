package limiter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// All returns a limiter that gives a call a permit of each of limiters, or of none. A call that one
// of them refuses, that is cancelled while it waits, or that an inner layer refuses, spends nothing.
//
// Their order does not matter. Every All asks in the same order, so two that share limiters cannot
// deadlock, unless a limiter of your own hides one of them. Each limiter's own queue and MaxWait apply.
// One that is given twice counts once. With none, every call may start.
//
// A call holds the permits that it has while it waits for the next. Limiters that are stacked as
// separate layers get no refund when a later one refuses.
func All(limiters ...Limiter) Limiter {
	a := &all{given: slices.Clone(limiters), members: inOrder(limiters)}
	a.err = a.missing()
	return a
}

type all struct {
	given   []Limiter
	members []Limiter // in the order of asking
	err     error     // of a limiter that is nil
}

// pricer is a limiter that can tell beforehand that it will never admit a call, as the Redis limiter can.
type pricer interface {
	CostOf(ctx pipeline.Context) (int, error)
}

// missing reports the limiters that are nil, which unlike invalid options cannot be mended.
func (a *all) missing() error {
	var p check.Problems
	for i, l := range a.given {
		if inner, ok := l.(*all); ok {
			p.Nested(fmt.Sprintf("All[%d]", i), inner.err)
		} else if check.IsNil(l) {
			p.Addf(fmt.Sprintf("All[%d]", i), "is nil: make one with NewConcurrency, NewRate or NewAdaptive")
		}
	}
	return p.Err()
}

func (a *all) Validate() error {
	if a.err != nil {
		return a.err
	}
	var p check.Problems
	for i, l := range a.given {
		if v, ok := l.(pipeline.Validator); ok {
			p.Nested(fmt.Sprintf("All[%d]", i), v.Validate())
		}
	}
	return p.Err()
}

func (a *all) String() string {
	var parts []string
	for _, l := range a.given {
		if s, ok := l.(fmt.Stringer); ok && !check.IsNil(l) {
			parts = append(parts, s.String())
		} else {
			parts = append(parts, fmt.Sprintf("%T", l))
		}
	}
	return "all of (" + strings.Join(parts, "; ") + ")"
}

// Gauges names the owner of each reading, so that a limiter which others share counts once.
func (a *all) Gauges() (list []telemetry.Gauge) {
	for _, l := range a.members {
		if gauger := gauges.Of(l); gauger != nil {
			for _, g := range gauger.Gauges() {
				if g.Owner == nil {
					g.Owner = l
				}
				list = append(list, g)
			}
		}
	}
	return list
}

func (a *all) FollowHint(ctx context.Context, hint time.Duration) {
	for _, l := range a.members {
		if f, ok := l.(HintFollower); ok {
			f.FollowHint(ctx, hint)
		}
	}
}

func (a *all) Acquire(ctx pipeline.Context) (Permit, error) { return acquireForUser(ctx, a) }

func (a *all) acquire(ctx pipeline.Context, permit *Permit) (err error) {
	*permit, err = a.gather(ctx)
	return err
}

func (a *all) gather(ctx pipeline.Context) (Permit, error) {
	if a.err != nil {
		return Permit{}, a.err
	}
	// Every cost is known first, so that a call which can never start waits for nothing.
	var room [4]earmark
	marks := room[:0]
	for _, l := range a.members {
		if r, ok := l.(*Rate); ok {
			call, err := r.price(ctx)
			if err != nil {
				return Permit{refusal: refusal{by: r}}, err
			}
			marks = append(marks, earmark{rate: r, call: call})
		} else if priced, ok := l.(pricer); ok {
			if _, err := priced.CostOf(ctx); err != nil {
				return Permit{}, err
			}
		}
	}
	for {
		// A pause that began while the call was waiting sends it back to the queue.
		if permit, paused, err := a.try(ctx, marks); !paused {
			return permit, err
		}
	}
}

// try gets every permit, or gives back those that it got, also after a panic.
func (a *all) try(ctx pipeline.Context, marks []earmark) (_ Permit, paused bool, _ error) {
	got := &permits{list: make([]Permit, 0, len(a.members))}
	granted := false
	defer func() {
		for i := range marks {
			marks[i].end(granted)
		}
		if !granted {
			got.refund(admission{})
		}
	}()
	rest := marks
	for _, l := range a.members {
		if _, ok := l.(*Rate); ok {
			if err := rest[0].take(ctx); err != nil {
				return Permit{refusal: refusal{by: rest[0].rate}}, false, err
			}
			rest = rest[1:]
			continue
		}
		var permit Permit
		if err := acquire(ctx, l, &permit); err != nil {
			return Permit{refusal: permit.refusal}, false, err
		}
		got.list = append(got.list, permit)
	}
	if err := loop.NotStarted(ctx, nil); err != nil {
		return Permit{}, false, err
	}
	if slices.ContainsFunc(marks, earmark.paused) {
		return Permit{}, true, nil
	}
	for _, m := range marks {
		got.list = append(got.list, Permit{issuer: m.rate, token: m.call})
	}
	granted = true
	return Permit{issuer: got}, false, nil
}

// earmark is the tokens that a call has of one rate, until it has its other permits too.
type earmark struct {
	rate  *Rate
	call  admission
	entry *keyed.Entry[bucket] // nil while it has no tokens
}

func (m *earmark) take(ctx pipeline.Context) error {
	e := m.rate.use(m.call.key)
	defer func() {
		if m.entry == nil {
			e.Done()
		}
	}()
	err := e.State.take(ctx, m.rate, &m.call, true)
	if err == nil {
		m.entry = e
	}
	return err
}

// paused reports whether a pause has begun since the call got its tokens, and its spread is not over.
func (m earmark) paused() bool {
	if !m.rate.wasPaused.Load() {
		return false
	}
	b := &m.entry.State
	b.mu.Lock()
	defer b.mu.Unlock()
	return m.call.began < b.pause.end && m.rate.time.now() < b.pause.spreadEnd
}

// end spends the tokens or gives them back.
func (m *earmark) end(spent bool) {
	if m.entry == nil {
		return
	}
	m.entry.State.change(func(b *bucket) {
		if spent {
			b.earmarked -= float64(m.call.cost)
		} else {
			b.undo(order{cost: m.call.cost, earmark: true})
		}
	})
	m.entry.Done()
	m.entry = nil
}

// permits is the issuer of one permit of an [All]. It defers each return, so that a custom
// limiter which panics keeps no other from getting its permit back.
type permits struct{ list []Permit }

func (p *permits) release(_ admission, kind outcome.Kind) {
	for i := range p.list {
		defer p.list[i].release(kind)
	}
}

func (p *permits) refund(admission) {
	for i := range p.list {
		defer p.list[i].Refund()
	}
}
