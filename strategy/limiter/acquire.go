package limiter

import (
	"cmp"
	"context"
	"sync"

	"github.com/holdfast/holdfast/pipeline"
)

// acquire asks l for a permit that stays in this package. It fills in the zero permit, which is too
// large to return cheaply. The slot is nil unless l is asked as a member of an [All].
//
// The cases are concrete types, so that a user's type which embeds one has its own Acquire called.
func acquire(ctx pipeline.Context, l Limiter, permit *Permit, s *slot) (err error) {
	switch l := l.(type) {
	case *Adaptive:
		return l.acquire(ctx, permit)
	case *Concurrency:
		return l.acquire(ctx, permit)
	case *Rate:
		return l.acquire(ctx, permit)
	case *all:
		return l.acquire(ctx, permit)
	}
	r := &request{dryRun: IsDryRun(ctx.Context), slot: s}
	defer r.end(permit)
	*permit, err = l.Acquire(withRequest(ctx, r))
	return err
}

// acquireForUser is the Acquire method of each built-in limiter.
func acquireForUser(ctx pipeline.Context, l Limiter) (permit Permit, err error) {
	r := requestOf(ctx.Context)
	if r != nil {
		r.reach(l)
	}
	err = acquire(ctx, l, &permit, nil)
	if err == nil {
		permit.guard()
	}
	if r != nil && (permit.charges != nil || permit.token.ticket.flight != nil) {
		r.note(&permit)
	}
	return permit, err
}

// IsDryRun reports whether the Acquire that was given ctx is for a strategy with [Options.DryRun].
// A limiter of your own should then return [ErrWouldWait] rather than wait.
func IsDryRun(ctx context.Context) bool {
	r := requestOf(ctx)
	return r != nil && r.dryRun
}

// request describes an Acquire in a dry run, or of a user's limiter. It travels in the context, so
// that a built-in limiter finds it through any wrapper.
type request struct {
	dryRun bool

	mu   sync.Mutex // A wrapper may ask from other goroutines.
	slot *slot      // nil outside an All, and once the slot has been told or Acquire has returned
	// These are kept here too, since a wrapper may return a permit of its own.
	charges *chargeList
	ticket  ticket
}

type requestKey struct{}

func withRequest(ctx pipeline.Context, r *request) pipeline.Context {
	return ctx.WithContext(context.WithValue(cmp.Or(ctx.Context, context.Background()), requestKey{}, r))
}

// requestOf returns the nearest request among the ancestors of ctx, or nil.
func requestOf(ctx context.Context) *request {
	if ctx == nil {
		return nil
	}
	r, _ := ctx.Value(requestKey{}).(*request)
	return r
}

// reach tells the All, if any, that its member is about to ask the built-in limiter l.
func (r *request) reach(l Limiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.slot; s != nil && rankOf(l) != rankCustom {
		r.slot = nil
		s.standFor(l)
	}
}

func (r *request) note(p *Permit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.charges, r.ticket = p.charges.before(r.charges), r.ticket.join(p.token.ticket)
}

// end adds what was noted to permit, and cuts r off from its All.
func (r *request) end(permit *Permit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.slot = nil
	permit.charges = permit.charges.before(r.charges)
	permit.token.ticket = permit.token.ticket.join(r.ticket)
}
