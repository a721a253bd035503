package breaker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
)

// buckets is the number of parts in the sampling window. Old calls expire one part at a time.
const buckets = 10

// paceSample is the number of successes over which their pace is measured.
const paceSample = 32

// tally counts the calls of a closed circuit. A good call takes no lock. Times
// are from the start of the period.
type tally struct {
	newest atomic.Pointer[bucket]
	// successes is counted only once a breaker sets wantRuns, to spare the others a write for each call.
	wantRuns  atomic.Bool
	successes atomic.Uint64
	// gap is the mean time between recent successes, and paced is when its latest sample ended.
	gap, paced atomic.Int64

	mu     sync.Mutex
	window []*bucket // oldest first, of every sampling duration in use
	run    run
}

// run counts failures in a row: calls that began and failed between two successes.
type run struct {
	successesBefore uint64
	failures        int64
	began           time.Duration
}

// bucket is one part of a sampling window. Each SamplingDuration has its own, since breakers can share a circuit.
type bucket struct {
	sampling     time.Duration
	began        time.Duration
	calls        atomic.Int64
	failed, slow int64
}

// totals are the calls in the window, and the present run of failures.
type totals struct {
	calls, failed, slow, run int64
	runLasted                time.Duration
}

// begin returns the number of successes so far, for addBad.
func (t *tally) begin(wantRuns bool) (successesBefore uint64) {
	if wantRuns && !t.wantRuns.Load() {
		t.wantRuns.Store(true)
	}
	return t.successes.Load()
}

// endRun records a success, which ends any run of failures. If asked, it also measures the gap
// between successes, for which it seldom reads the watch.
func (t *tally) endRun(watch clock.Stopwatch, wantGap bool) {
	if !t.wantRuns.Load() {
		return
	}
	switch n := t.successes.Add(1); {
	case !wantGap:
	case n < paceSample:
		t.gap.Store(int64(watch.Elapsed()) / int64(n))
	case n%paceSample == 0:
		now := int64(watch.Elapsed())
		t.gap.Store((now - t.paced.Swap(now)) / paceSample)
	}
}

// addGood counts a call that neither failed nor was slow.
func (t *tally) addGood(now, sampling time.Duration) {
	b := t.newest.Load()
	if !b.covers(now, sampling) {
		t.mu.Lock()
		b = t.slide(now, sampling)
		t.mu.Unlock()
	}
	b.calls.Add(1)
}

// addBad counts a call that failed, was slow, or both. It began after the given
// number of successes. A sampling duration of 0 leaves the window alone.
func (t *tally) addBad(now, sampling time.Duration, successesBefore uint64, failed, slow bool) totals {
	t.mu.Lock()
	defer t.mu.Unlock()
	var sum totals
	// Skip a failure if another call succeeded while it ran. Otherwise slow failures that end together would look
	// like an outage.
	if failed && t.wantRuns.Load() && successesBefore == t.successes.Load() {
		if t.run.failures == 0 || t.run.successesBefore != successesBefore {
			t.run = run{successesBefore: successesBefore, began: now}
		}
		t.run.failures++
		sum.run, sum.runLasted = t.run.failures, max(now-t.run.began, 0)
	}
	if sampling == 0 {
		return sum
	}
	b := t.slide(now, sampling)
	b.calls.Add(1)
	if slow {
		b.slow++
	}
	if failed {
		b.failed++
	}
	window := t.sum(now, sampling)
	window.run, window.runLasted = sum.run, sum.runLasted
	return window
}

// sum adds up the calls in the window of one sampling duration. The caller holds mu.
func (t *tally) sum(now, sampling time.Duration) (sum totals) {
	for _, b := range t.window {
		if b.sampling == sampling && now-b.began < sampling {
			sum.calls, sum.failed, sum.slow = sum.calls+b.calls.Load(), sum.failed+b.failed, sum.slow+b.slow
		}
	}
	return sum
}

// slide drops the buckets that are too old and returns the one for now.
func (t *tally) slide(now, sampling time.Duration) *bucket {
	t.window = slices.DeleteFunc(t.window, func(b *bucket) bool { return now-b.began >= b.sampling })
	for _, b := range slices.Backward(t.window) {
		if b.covers(now, sampling) {
			return b
		}
	}
	b := &bucket{sampling: sampling, began: now}
	t.window = append(t.window, b)
	t.newest.Store(b)
	return b
}

func (b *bucket) covers(now, sampling time.Duration) bool {
	return b != nil && b.sampling == sampling && now-b.began <= sampling/buckets
}
