package cache

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	defaultRefreshTimeout = 30 * time.Second
	// softTimeoutRefreshes takes the place of a MaxRefreshes of 0 for the calls under a SoftTimeout.
	softTimeoutRefreshes = 1000
)

var errRefreshAborted = errors.New("cache: a refresh in the background panicked or its goroutine exited")

// refresh is a call in the background.
type refresh struct {
	caller  pipeline.Context
	tied    atomic.Bool     // The caller's cancellation ends the call.
	ctx     context.Context // It has the caller's values.
	cancel  context.CancelCauseFunc
	timeout time.Duration
	exited  chan struct{}
}

// starter is the caller who started a refresh. While it waits, it gets the call and owns the result.
type starter[T any] struct {
	call chan *call[T]
	left chan struct{}
}

// Shutdown cancels the calls in the background, and waits until they have returned or ctx is done. The
// store goes on serving, and from then on makes every call in the foreground, where the caller who makes
// it waits past the SoftTimeout, up to the RefreshTimeout. Within a call in the background or its hooks,
// pass their own context, or Shutdown would wait for itself.
func (s *Store) Shutdown(ctx context.Context) error {
	if !s.made() {
		return nil
	}
	s.mu.Lock()
	s.shutDown = true
	running := slices.Collect(maps.Keys(s.refreshes))
	s.mu.Unlock()
	for _, r := range running {
		r.cancel(nil)
	}
	for _, r := range running {
		select {
		case <-r.exited:
		case <-pipeline.From(ctx).Done():
			return outcome.Canceled(ctx, nil)
		}
	}
	return nil
}

func (s *Store) maxRefreshes() int {
	opts, _ := s.settings.Load()
	return opts.MaxRefreshes
}

func (s *strategy[T]) refreshTimeout() time.Duration {
	opts, _ := s.store.settings.Load()
	return cmp.Or(opts.RefreshTimeout, max(defaultRefreshTimeout, s.SoftTimeout))
}

// newRefresh moves v's flight to the background. The caller holds the store's lock, and has seen that there is room.
func (v *lookup[T]) newRefresh() *refresh {
	r := &refresh{caller: v.ctx, timeout: v.refreshTimeout(), exited: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(v.ctx.Context))
	v.store.refreshes[r] = struct{}{}
	v.flight.inBackground = true
	return r
}

// takesRoom reports whether ctx is inside one of the store's calls in the background. Such a caller must not
// wait for room, which would come only once it had given up. Call it under the lock.
func (s *Store) takesRoom(ctx context.Context) bool {
	for n := noteOf(ctx); n != nil; n = n.outer {
		if n.store == s && n.flight != nil && n.flight.inBackground && !isClosed(n.flight.done) {
			return true
		}
	}
	return false
}

func (s *Store) endRefresh(r *refresh) {
	r.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.refreshes, r)
	close(r.exited)
	if s.room != nil {
		close(s.room)
		s.room = nil
	}
}

// wantsRefresh reports whether a hit on e, which is about to expire, should try to start a refresh.
func (s *Store) wantsRefresh(e *entry, age time.Duration) bool {
	b := e.backoff.Load()
	return s.maxRefreshes() > 0 && !e.refreshing.Load() && (b == nil || age >= b.until)
}

// refreshAhead renews a value before it expires, unless a call is under way or MaxRefreshes is reached.
func (v *lookup[T]) refreshAhead() {
	s := v.store
	if loop.Stopped(v.ctx) || !v.ctx.Repeatable() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shutDown || len(s.refreshes) >= s.maxRefreshes() || s.get(v.id) != v.old || s.joinable(v.id) != nil {
		return
	}
	v.flight = s.begin(v.ctx, v.id)
	v.old.refreshing.Store(true)
	go v.refresh(v.newRefresh(), nil)
}

// runInBackground makes v's call in the background. It returns that once it has ended, or nil if v cannot wait so long.
func (v *lookup[T]) runInBackground(r *refresh) *call[T] {
	s := &starter[T]{call: make(chan *call[T]), left: make(chan struct{})}
	defer close(s.left)
	tooSlow, stop := v.staleTimer()
	defer stop()
	// A SoftTimeout asks only that a slow call go on, and not one that its caller has cancelled.
	r.tied.Store(v.store.maxRefreshes() == 0)
	defer r.tied.Store(false)
	v.called = true
	go new(*v).refresh(r, s)
	select {
	case c := <-s.call:
		return c
	case <-tooSlow:
		return nil
	case <-v.ctx.Done():
	}
	if !r.callerCanceled() {
		return nil
	}
	r.followCaller()
	select { // The call's error has the failures before the cancellation.
	case c := <-s.call:
		return c
	case <-tooSlow:
		return nil
	}
}

// handOver gives the call to its starter, if there is one who still waits.
func (c *call[T]) handOver(to *starter[T]) {
	if to == nil {
		return
	}
	select {
	case to.call <- new(*c):
		c.held.Take()
	case <-to.left:
	}
}

// refresh makes the flight's call in the background. It changes v, so no other goroutine may use v.
func (v *lookup[T]) refresh(r *refresh, by *starter[T]) {
	defer v.store.endRefresh(r)
	defer v.old.refreshing.Store(false)
	defer func() { _ = recover() }() // A panic of the discard function or of a listener has no caller to go to.

	ctx, cancel := v.ctx.WithContext(r.ctx).WithTimeout(r.timeout, &outcome.TimeoutError{Limit: r.timeout})
	defer cancel()
	v.ctx, v.began, v.staleAt = ctx, ctx.Clock().Now(), time.Time{}
	c := v.newCall(tether{ctx.Context, r})
	defer c.cleanUp()
	returned := false
	defer func() {
		if !returned {
			c.abort(pipeline.CatchPanic(ctx, recover()), by)
		}
	}()
	c.held.Call(c.leader, v.next)
	c.judge(c.leader)
	c.failed.gaveUpAfter = 0 // No caller's deadline ended this call, so the backoff applies to all callers.
	c.withholdFailedValue()
	if by != nil && c.result.err != nil && c.failed.err == nil && !c.personal {
		v.old.notePermanentError(ctx.Clock().Now().Sub(v.began))
	}
	c.canceled = c.held.Outcome.Err != nil && r.ctx.Err() != nil
	shared := c.finish()
	c.handOver(by)
	if shared {
		c.held.Take()
	}
	if !c.personal || c.failed.err != nil {
		c.reportRefresh(cmp.Or(c.failed.err, c.result.err))
	}
	returned = true
}

// abort records a background panic as a failure. A nil p means [runtime.Goexit].
func (c *call[T]) abort(p *pipeline.Panic, by *starter[T]) {
	if c.ended { // The panic came from a listener, after the flight ended.
		return
	}
	c.failed, c.personal, c.refused, c.replaces = failure{err: errRefreshAborted}, false, false, false
	c.result = result{failure: errRefreshAborted, private: true}
	c.panicked, c.exited = p, p == nil
	c.finish()
	c.handOver(by)
	c.reportRefresh(errRefreshAborted)
	if p != nil {
		p.Raise(c.leader) // This reports the stack, in case the caller has left.
	}
}

func (c *call[T]) reportRefresh(err error) {
	e := telemetry.Event{Name: OnCacheRefreshed, Class: telemetry.ClassDetail, Severity: telemetry.Debug, Duration: c.flight.age.Elapsed(), Err: err}
	if err != nil {
		e.Severity = telemetry.Warning
	}
	c.leader.Report(e)
}
