package limiter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter/internal/bucket"
	"github.com/holdfast/holdfast/telemetry"
)

// All returns a limiter that gives a call a permit of each of limiters, or of none. A call that one
// of them refuses, that is cancelled while it waits, or that an inner layer refuses, spends nothing.
//
// Their order does not matter. Every All asks in the same order, so two that share limiters cannot
// deadlock. A wrapper takes the place of the first built-in limiter that it passes its context to, and
// until then that of the first limiter among its fields. Each limiter's own queue and MaxWait apply.
// One that is given twice counts once. With none, every call may start.
//
// A call keeps the permits that it has while it waits for the next. Limiters that are stacked as
// separate layers get no refund when a later one refuses.
//
// All cannot order a wrapper that waits for several limiters, or a closure around a limiter of your
// own, so give it the limiters themselves.
func All(limiters ...Limiter) Limiter {
	a := &all{given: slices.Clone(limiters), members: distinct(limiters)}
	a.err = a.missing()
	for _, l := range a.members {
		if r, ok := l.(*Rate); ok {
			r.earmarks.Store(true)
		}
	}
	slices.SortStableFunc(a.members, func(x, y Limiter) int { return placeOf(x).compare(placeOf(y)) })
	a.places = make([]atomic.Pointer[place], len(a.members))
	for i, l := range a.members {
		a.places[i].Store(placeOf(l))
	}
	return a
}

type all struct {
	given   []Limiter
	members []Limiter
	places  []atomic.Pointer[place] // of each member, as last known
	err     error                   // of a limiter that is nil
	lone    bool                    // It stands for one Rate, which needs its scopes and its key together.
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
		if measure := detailsOf(l).Measure; measure != nil {
			list = append(list, measure()...)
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

// Acquire implements [Limiter]. Wrapped inside another All, a takes the place of its first member.
func (a *all) Acquire(ctx pipeline.Context) (Permit, error) {
	if r := requestOf(ctx.Context); r != nil && len(a.places) > 0 {
		r.reach(a.places[0].Load().of)
	}
	return acquireForUser(ctx, a)
}

// acquire gets every permit, or gives back those that it got, also after a panic.
func (a *all) acquire(ctx pipeline.Context, permit *Permit) error {
	if a.err != nil {
		return a.err
	}
	got := &permits{lone: a.lone, slots: make([]slot, len(a.members))}
	for i, l := range a.members {
		got.slots[i] = slot{owner: got, limiter: l, place: a.places[i].Load(), lastKnown: &a.places[i]}
	}
	defer func() {
		if permit.issuer == nil {
			got.giveBack()
		}
	}()
	err := got.price(ctx, &permit.refusal)
	if err == nil {
		err = got.takeAll(ctx, &permit.refusal)
	}
	for i := range got.slots {
		permit.charges = got.slots[i].permit.charges.before(permit.charges)
	}
	if err != nil {
		for t := range got.tabs {
			t.settle() // A dry run makes the call all the same, with nothing to refund.
		}
		permit.charges = permit.charges.unpaid()
		return err
	}
	for i := range got.slots {
		got.slots[i].mark.End(true)
		permit.loan = cmp.Or(permit.loan, got.slots[i].permit.loan)
		permit.token.ticket = permit.token.ticket.join(got.slots[i].permit.token.ticket)
	}
	for t := range got.tabs {
		t.end(true)
	}
	permit.issuer = got
	return nil
}

// permits is what one call has of the members of an [All], and the issuer of its permit.
//
// A call never asks a member while it has the permit of a later one, which rules out a deadlock.
type permits struct {
	slots []slot
	lone  bool
}

// tabs yields the tab of each member that has one.
func (p *permits) tabs(yield func(*tab) bool) {
	for i := range p.slots {
		s := &p.slots[i]
		if _, ok := s.limiter.(*Rate); ok && s.permit.token.tab != nil && !yield(s.permit.token.tab) {
			return
		}
	}
}

// slot is what one call has of one member.
type slot struct {
	owner     *permits
	limiter   Limiter
	place     *place
	lastKnown *atomic.Pointer[place] // where later calls find the place
	taken     bool
	permit    Permit
	mark      bucket.Earmark // The tokens of a Rate are earmarked until the call has every permit.
}

// price learns every cost first, so that a call which can never start waits for nothing.
func (p *permits) price(ctx pipeline.Context, why *refusal) (first error) {
	for i := range p.slots {
		var err error
		var by explainer
		switch l := p.slots[i].limiter.(type) {
		case *Rate:
			by, err = l, l.price(ctx, &p.slots[i].permit, OutboundOf(ctx.Context))
		case pricer:
			_, err = l.CostOf(ctx)
		}
		if err != nil && first == nil { // The loop goes on, since a dry run needs every key.
			first, why.by = err, by
		}
	}
	return first
}

func (p *permits) takeAll(ctx pipeline.Context, why *refusal) error {
	for {
		if err := p.passScopes(ctx, why); err != nil {
			return err
		}
		for s := p.next(); s != nil; s = p.next() {
			p.giveBackAfter(s.place)
			if err := s.take(ctx); err != nil {
				*why = s.permit.refusal
				return err
			}
		}
		if err := loop.NotStarted(ctx, nil); err != nil {
			return err
		}
		if !p.stale(ctx) {
			return nil
		}
		p.giveBack() // A pause that began during a wait sends the call back to the queue.
	}
}

// passScopes comes before any member is asked, so that a call which waits for its own scope keeps
// nothing from the others.
func (p *permits) passScopes(ctx pipeline.Context, why *refusal) error {
	for t := range p.tabs {
		t.aim(ctx)
	}
	for level := range levels {
		for t := range p.tabs {
			if err := t.pass(ctx, level); err != nil {
				*why = refusal{by: t.rate, scope: t.gates[level].call.Key}
				return err
			}
		}
	}
	return nil
}

// next returns the slot to take next, or nil if the call has them all.
func (p *permits) next() (first *slot) {
	for i := range p.slots {
		if s := &p.slots[i]; !s.taken && (first == nil || s.place.compare(first.place) < 0) {
			first = s
		}
	}
	return first
}

func (p *permits) stale(ctx pipeline.Context) bool {
	for t := range p.tabs {
		if t.stale(ctx) {
			return true
		}
	}
	for i := range p.slots {
		if p.slots[i].mark.Paused() {
			return true
		}
	}
	return false
}

func (p *permits) giveBackAfter(at *place) {
	for i := range p.slots {
		if s := &p.slots[i]; s.taken && s.place.compare(at) > 0 {
			s.giveBack()
		}
	}
}

// release, refund and giveBack defer each return, so that a user's limiter which panics keeps no other permit out.
func (p *permits) release(_ admission, kind outcome.Kind) {
	for i := range p.slots {
		defer p.slots[i].permit.release(kind)
	}
}

func (p *permits) refund(_ admission, kind outcome.Kind) {
	for i := range p.slots {
		defer p.slots[i].permit.refund(kind)
	}
}

// giveBack returns what a call has taken on its way to a permit.
func (p *permits) giveBack() {
	for t := range p.tabs {
		defer t.end(false)
	}
	for i := range p.slots {
		defer p.slots[i].giveBack()
	}
}

func (s *slot) take(ctx pipeline.Context) (err error) {
	if r, ok := s.limiter.(*Rate); ok {
		s.permit.refusal.by = r
		s.mark, err = r.buckets.Earmark(ctx, &s.permit.token.rate)
	} else {
		s.permit = Permit{}
		err = acquire(ctx, s.limiter, &s.permit, s)
	}
	s.taken = err == nil
	return err
}

// standFor moves s, whose wrapper is about to ask l, to the place of l.
func (s *slot) standFor(l Limiter) {
	if s.place.rank != rankOf(l) || s.place.of != l {
		s.place = placeOf(l)
		s.lastKnown.Store(s.place)
	}
	s.owner.giveBackAfter(s.place)
}

func (s *slot) giveBack() {
	if !s.taken {
		return
	}
	s.taken = false
	if earmarked := s.mark.End(false); !earmarked {
		s.permit.Refund()
	}
}
