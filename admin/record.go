package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/telemetry"
)

// record is the history of one pipeline. Never call user code, such as a clock or Error, under its lock.
type record struct {
	mu                        sync.Mutex
	clock                     clock.Clock // that of the latest event
	last                      time.Time
	series                    series
	changes, refusals, others entryLog
}

func (r *record) add(class telemetry.Class, e *telemetry.Event, clk clock.Clock) {
	now := clk.Now()
	kind := outcome.KindAnswered
	if class == telemetry.ClassExecution && e.Err != nil {
		kind = outcome.KindOf(e.Err)
	}

	r.mu.Lock()
	r.clock, r.last = clk, now
	var log *entryLog
	switch class {
	case telemetry.ClassExecution:
		r.series.at(now).addExecution(kind, e.Duration)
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
	done := log == nil || class != telemetry.ClassChange && log.countRepeat(e, now)
	r.mu.Unlock()
	if done {
		return
	}

	fresh := newEntry(e, now)
	r.mu.Lock()
	defer r.mu.Unlock()
	if class == telemetry.ClassChange {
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
