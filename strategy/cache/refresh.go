package cache

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

const defaultRefreshTimeout = 30 * time.Second

var errRefreshAborted = errors.New("cache: a refresh in the background panicked or its goroutine exited")

// refresh is a call in the background.
type refresh struct {
	ctx     context.Context // It has the values of the caller who started it.
	cancel  context.CancelFunc
	timeout time.Duration
	exited  chan struct{}
}

// Shutdown cancels the calls in the background, and waits until they have returned or ctx is done. The
// store goes on serving, and from then on makes every call in the foreground. Within such a call or
// its hooks, pass their own context, or Shutdown would wait for itself.
func (s *Store) Shutdown(ctx context.Context) error {
	if !s.made() {
		return nil
	}
	s.mu.Lock()
	s.shutDown = true
	running := slices.Collect(maps.Keys(s.refreshes))
	s.mu.Unlock()
	for _, r := range running {
		r.cancel()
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

// newRefresh returns nil at MaxRefreshes or after Shutdown. The caller holds mu.
func (s *Store) newRefresh(caller pipeline.Context) *refresh {
	opts, _ := s.settings.Load()
	if s.shutDown || len(s.refreshes) >= opts.MaxRefreshes {
		return nil
	}
	r := &refresh{timeout: cmp.Or(opts.RefreshTimeout, defaultRefreshTimeout), exited: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.WithoutCancel(caller.Context))
	s.refreshes[r] = struct{}{}
	return r
}

func (s *Store) endRefresh(r *refresh) {
	r.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.refreshes, r)
	close(r.exited)
}

// wantsRefresh reports whether a hit on e, which is about to expire, should try to start a refresh.
func (s *Store) wantsRefresh(e *entry, age time.Duration) bool {
	opts, _ := s.settings.Load()
	b := e.backoff.Load()
	return opts.MaxRefreshes > 0 && !e.refreshing.Load() && (b == nil || age >= b.until)
}

// refreshAhead renews a value before it expires, unless a call is under way or MaxRefreshes is reached.
func (v *lookup[T]) refreshAhead() {
	s := v.store
	if loop.Stopped(v.ctx) || !v.ctx.Repeatable() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.get(v.id) != v.old || s.joinable(v.id) != nil {
		return
	}
	if r := s.newRefresh(v.ctx); r != nil {
		v.flight = s.begin(v.ctx, v.id)
		v.flight.inBackground = true
		v.old.refreshing.Store(true)
		go v.refresh(r)
	}
}

// refresh makes the flight's call in the background. It changes v, so no other goroutine may use v.
func (v *lookup[T]) refresh(r *refresh) {
	defer v.store.endRefresh(r)
	defer v.old.refreshing.Store(false)
	defer func() { _ = recover() }() // A panic of the discard function or of a listener has no caller to go to.

	ctx, cancel := v.ctx.WithContext(r.ctx).WithTimeout(r.timeout, &outcome.TimeoutError{Limit: r.timeout})
	defer cancel()
	v.ctx, v.began, v.staleAt = ctx, ctx.Clock().Now(), time.Time{}
	c := v.newCall(ctx.Context)
	defer c.cleanUp()
	returned := false
	defer func() {
		if !returned {
			c.abort(pipeline.CatchPanic(ctx, recover()))
		}
	}()
	c.held.Call(c.leader, v.next)
	c.judge(c.leader)
	c.failed.gaveUpAfter = 0 // No caller's deadline ended this call, so the backoff applies to all callers.
	c.withholdFailedValue()
	if c.finish() {
		c.held.Take()
	}
	if !c.canceled {
		c.reportRefresh(cmp.Or(c.failed.err, c.result.err))
	}
	returned = true
}

// abort records a background panic as a failure. A nil p means [runtime.Goexit].
func (c *call[T]) abort(p *pipeline.Panic) {
	if c.ended { // The panic came from a listener, after the flight ended.
		return
	}
	c.failed, c.canceled, c.replaces = failure{err: errRefreshAborted}, false, false
	c.result = result{failure: errRefreshAborted, private: true, panicked: p, exited: p == nil}
	c.finish()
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
