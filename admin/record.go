package admin

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/telemetry"
)

// record is the history of one pipeline. Never call user code, such as a clock or Error, under its lock.
type record struct {
	trails trails

	mu                        sync.Mutex
	clock                     clock.Clock // that of the latest event
	last                      time.Time
	series                    series
	changes, refusals, others entryLog
	failures, callerFaults    entryLog
	rejections                entryLog // executions, since no layer tells of some refusals, such as a drain's
}

func (r *record) add(ctx context.Context, class telemetry.Class, e *telemetry.Event) {
	var (
		kind      outcome.Kind
		met       trail
		isFailure bool
	)
	switch {
	case class == telemetry.ClassExecution:
		kind, met = outcome.KindOf(e.Err), r.trails.take(ctx)
		isFailure = kind.IsFault() && !met.noted
	case e.Name != onCacheHit:
		isFailure = r.trails.follow(ctx, e)
	}
	if class == telemetry.ClassDetail && !isFailure && e.Name != onCacheHit {
		return
	}
	clk := pipeline.From(ctx).Clock()
	now := clk.Now()

	r.mu.Lock()
	r.clock, r.last = clk, now
	var log *entryLog
	switch class {
	case telemetry.ClassExecution:
		r.series.at(now).addExecution(kind, e.Duration, met)
		switch kind {
		case outcome.KindCallerFault:
			log = &r.callerFaults
		case outcome.KindRejected:
			log = &r.rejections
		default:
		}
	case telemetry.ClassDetail, telemetry.ClassStale:
		if e.Name == onCacheHit { // Its execution will count as one that has reached the dependency.
			r.series.at(now).reached--
		}
	case telemetry.ClassRetry:
		r.series.at(now).Retries++
	case telemetry.ClassWouldRefuse:
		r.series.at(now).WouldRefuse++
		log = &r.refusals
	case telemetry.ClassRefusal, telemetry.ClassGaveUp:
		log = &r.refusals
	case telemetry.ClassChange:
		log = &r.changes
	default:
		log = &r.others
	}
	r.mu.Unlock()
	if log != nil {
		r.keep(log, e, now)
	}
	if isFailure {
		r.keep(&r.failures, e, now)
	}
}

// keep adds e to one of r's logs.
func (r *record) keep(log *entryLog, e *telemetry.Event, now time.Time) {
	isChange := log == &r.changes
	r.mu.Lock()
	counted := !isChange && log.countRepeat(e, now)
	r.mu.Unlock()
	if counted {
		return
	}

	fresh := newEntry(e, now)
	r.mu.Lock()
	defer r.mu.Unlock()
	if isChange {
		log.addChange(fresh)
	} else {
		log.add(fresh)
	}
}

// now returns the time on the pipeline's clock, or on the system's if r is nil or knows of none.
func (r *record) now() time.Time {
	clk := clock.System()
	if r != nil {
		r.mu.Lock()
		if r.clock != nil {
			clk = r.clock
		}
		r.mu.Unlock()
	}
	return clk.Now()
}

func (r *record) isIdle() bool {
	now := r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clock != nil && now.Sub(r.last) >= window
}

// read returns copies of what r has. The changes include the other events.
func (r *record) read(now time.Time) (intervals []interval, changes, refusals []entry) {
	r.mu.Lock()
	intervals, refusals = r.series.upTo(now), r.refusals.latestFirst()
	changes = append(r.changes.latestFirst(), r.others.latestFirst()...)
	r.mu.Unlock()
	slices.SortStableFunc(changes, func(a, b entry) int { return b.last.Compare(a.last) })
	return intervals, changes, refusals
}

// latestEntries are the latest of each sort among the calls by which health is judged. Each may be nil.
type latestEntries struct{ failure, callerFault, refusal *entry }

// readRecent returns the calls by which health is judged.
func (r *record) readRecent(now time.Time) (interval, latestEntries) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := func(list []entry) *entry {
		if len(list) == 0 || now.Sub(list[0].last) > judgedSpan {
			return nil
		}
		return &list[0]
	}
	refusals := slices.DeleteFunc(r.refusals.latestFirst(), func(e entry) bool { return e.class == telemetry.ClassGaveUp || e.class == telemetry.ClassWouldRefuse })
	latest := latestEntries{first(r.failures.latestFirst()), first(r.callerFaults.latestFirst()), cmp.Or(first(refusals), first(r.rejections.latestFirst()))}
	return sum(r.series.upTo(now)[intervalCount-judgedIntervals:]), latest
}
