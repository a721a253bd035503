package pipeline

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/telemetry"
)

// Override keeps an operator's hold on one piece of state, such as a circuit or a pipeline's
// retries. The zero Override has none. It is safe for concurrent use, and must not be copied.
type Override struct {
	mu      sync.Mutex // guards changes of current, and its timer
	current atomic.Pointer[overrideHold]
}

type overrideHold struct {
	inspect.Hold
	ctx   Context
	key   string
	timer clock.Timer // nil if the hold does not expire
}

// Hold returns a copy of the hold in force, or nil.
func (o *Override) Hold() *inspect.Hold {
	if h := o.current.Load(); h != nil {
		return new(h.Hold)
	}
	return nil
}

// Set is [Override.Apply] whatever hold is in force, for the program's own commands.
func (o *Override) Set(ctx context.Context, c inspect.Command, changed func()) {
	c.Seen = ""
	_ = o.Apply(ctx, c, changed) // Only Seen can make it fail.
}

// Apply replaces the hold with the one that c begins, or with none if c ends a hold. It reports
// the change as [telemetry.OnHoldStarted] or [telemetry.OnHoldEnded]. If the hold in force is not
// the one that c has seen, it changes nothing and returns [inspect.ErrChanged].
//
// Changed, unless nil, runs before that report, and again on a timer's goroutine if the hold
// expires. It should read [Override.Hold] under the state's lock, and make the state agree.
func (o *Override) Apply(ctx context.Context, c inspect.Command, changed func()) error {
	var next *overrideHold
	if c.Action != inspect.Release && c.Action != inspect.RetriesOn {
		at := From(ctx)
		at = at.WithContext(context.WithoutCancel(at.inner()))
		hold := inspect.Hold{Action: c.Action, Since: at.Clock().Now(), Note: c.Note, FromFile: c.FromFile}
		next = &overrideHold{ctx: at, key: options.ShownKey(c.Key), Hold: hold}
		if c.For > 0 {
			next.Until = next.Since.Add(c.For)
		}
	}
	o.mu.Lock()
	if err := c.Check(o.Hold()); err != nil {
		o.mu.Unlock()
		return err
	}
	old := o.current.Swap(next)
	if old != nil && old.timer != nil {
		old.timer.Stop()
	}
	if next != nil && c.For > 0 {
		next.timer = next.ctx.Clock().AfterFunc(c.For, func() { o.expire(next, changed) })
	}
	o.mu.Unlock()

	// The report is deferred, since the change stands even if a hook panics.
	switch {
	case next != nil && c.For > 0:
		defer next.report(telemetry.OnHoldStarted, " for "+next.length(), c.Note)
	case next != nil:
		defer next.report(telemetry.OnHoldStarted, " until released", c.Note)
	case old != nil:
		defer old.report(telemetry.OnHoldEnded, ", and now released", c.Note)
	}
	if changed != nil {
		changed()
	}
	return nil
}

func (o *Override) expire(h *overrideHold, changed func()) {
	o.mu.Lock()
	current := o.current.CompareAndSwap(h, nil)
	o.mu.Unlock()
	if !current {
		return
	}
	defer func() {
		// No caller is there to take the panic of a hook or a listener, and it must not end the process.
		if p := CatchPanic(h.ctx, recover()); p != nil {
			defer func() { _ = recover() }()
			p.Raise(h.ctx)
		}
	}()
	defer h.report(telemetry.OnHoldEnded, " for "+h.length()+", which has passed", h.Note)
	if changed != nil {
		changed()
	}
}

// length leaves out the fraction of a second that a hold until a given time has.
func (h *overrideHold) length() string {
	d := h.Until.Sub(h.Since)
	if d > time.Minute {
		d = d.Round(time.Second)
	}
	return d.String()
}

func (h *overrideHold) report(name, what, note string) {
	e := telemetry.Event{
		Name: name, Class: telemetry.ClassChange, Key: h.key, Reason: h.Action.Done() + " " + options.HeldBy(&h.Hold) + what,
		Attrs: []slog.Attr{slog.String("hold.action", string(h.Action))},
	}
	if name == telemetry.OnHoldStarted {
		e.Severity, e.Delay = telemetry.Warning, max(h.Until.Sub(h.Since), 0)
	}
	if h.key != "" {
		e.Attrs = append(e.Attrs, slog.String("hold.key", h.key))
	}
	if note != "" {
		e.Reason += ": " + note
		e.Attrs = append(e.Attrs, slog.String("hold.note", note))
	}
	h.ctx.Report(e)
}

// retriesAreOff reports whether an operator has turned off the retries of c's pipeline, or of one
// that it is part of.
func (c Context) retriesAreOff() bool {
	if c.frame == nil {
		return false
	}
	for s, at := c.frame.scope, c.config(); s != nil; s, at = s.outer, s.outerLayer {
		for _, each := range at.retryOverrides {
			if each.current.Load() != nil {
				return true
			}
		}
	}
	return false
}
