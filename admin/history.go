package admin

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

const maxRecords = 256

// History is a [telemetry.Listener] that keeps what the page shows of the recent past. Put one in
// [Options.History], and among the listeners of each pipeline and registry. It is safe for
// concurrent use, reads each pipeline's own clock, and has no goroutine or timer.
//
// It is bounded. For each of 256 pipelines it keeps five minutes of counts, and the last 20 events
// of each sort, such as changes, refusals and failures, so that a flood of one leaves the others in place.
// A repeat adds to the count of its entry. It also keeps the last 20 reloads. Each text is cut to
// 512 bytes, and no error, attribute or context is kept. When it is full, a new pipeline takes
// the place of those that have been idle for five minutes.
//
// Pipelines with the same name and instance share a history. An event of a custom strategy is a
// refusal if its Err matches outcome.ErrRejected, and is otherwise kept if it has a Reason.
type History struct {
	// records is replaced and never changed, so that Handle needs no lock to find one.
	records atomic.Pointer[map[recordKey]*record]

	mu        sync.Mutex // guards the fields below, and the replacement of records
	reloads   entryLog
	lastSweep time.Time
	lastFull  time.Time
}

// NewHistory returns an empty History.
func NewHistory() *History { return new(History) }

// Handle records e. On a nil History it does nothing.
func (h *History) Handle(ctx context.Context, e telemetry.Event) {
	class := classOf(&e)
	if h == nil || class == telemetry.ClassDetail && !bearsOnHealth(&e) {
		return
	}
	if class == telemetry.ClassReload {
		reload := newEntry(&e, time.Now())
		h.mu.Lock()
		defer h.mu.Unlock()
		h.reloads.addChange(reload)
		return
	}
	key := keyOf(e.Source.Pipeline, e.Source.Instance)
	rec := h.find(key)
	if rec == nil {
		rec = h.admit(key)
	}
	if rec != nil {
		rec.add(ctx, class, &e)
	}
}

// recordKey is what an event tells of its pipeline.
type recordKey struct{ name, instance string }

func keyOf(name, instance string) recordKey { return recordKey{clip(name), clip(instance)} }

func (h *History) all() map[recordKey]*record {
	if records := h.records.Load(); records != nil {
		return *records
	}
	return nil
}

// find returns nil if h is nil or has no such record.
func (h *History) find(key recordKey) *record {
	if h == nil {
		return nil
	}
	return h.all()[key]
}

// admit returns a record for key, or nil if there is no room.
func (h *History) admit(key recordKey) *record {
	h.mu.Lock()
	defer h.mu.Unlock()
	records := h.all()
	if rec := records[key]; rec != nil {
		return rec
	}
	now := time.Now()
	if len(records) >= maxRecords && now.Sub(h.lastSweep) < intervalLength {
		h.lastFull = now // A sweep for every event of a pipeline with no room would slow its calls.
		return nil
	}
	next := make(map[recordKey]*record, len(records)+1)
	maps.Copy(next, records)
	if len(next) >= maxRecords {
		h.lastSweep = now
		maps.DeleteFunc(next, func(_ recordKey, rec *record) bool { return rec.isIdle() })
	}
	if len(next) >= maxRecords {
		h.lastFull = now
		return nil
	}
	rec := &record{trails: newTrails()}
	next[recordKey{strings.Clone(key.name), strings.Clone(key.instance)}] = rec
	h.records.Store(&next)
	return rec
}

// isFull reports whether a pipeline has lately found no room.
func (h *History) isFull(now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return now.Sub(h.lastFull) < window
}

func (h *History) readReloads() []entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reloads.latestFirst()
}
