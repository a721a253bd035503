package health

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A bad endpoint is taken to fail this part of the calls that succeed elsewhere, or to be late with
	// this part of those that are prompt elsewhere.
	badFailures, badLateness = 0.25, 0.5
	// A route's rates are kept from rare to common, so that no single call proves much, and each proves
	// something. One failure of a route that rarely fails then multiplies the odds by over oddsPerFailure.
	rare, common, oddsPerFailure = 0.055, 0.98, 5
	// An endpoint's share falls once the odds that it is bad pass suspectOdds, and downOdds are enough for
	// an ejection. They stop at maxOdds, so that a few good calls can undo them.
	suspectOdds, downOdds, maxOdds = 256, 3000, 64 * suspectOdds
	// A suspect's share grows back over forgetAfter while nothing is heard of it.
	forgetAfter = 20 * time.Second
	// An endpoint is strained for strainLasts after it answers while it loses strainLosses of about
	// lossMemory calls to load. One that hangs does not answer.
	strainLasts, strainLosses, lossMemory = 10 * time.Second, 0.15, 16
)

// Record is the evidence against an endpoint or a tier. The zero Record has none. It is safe for concurrent use.
type Record struct {
	// Only Add and Clear write these, under mu.
	failing, slow               odds
	losses                      number
	run, heardAt, strainedUntil atomic.Int64

	asked atomic.Bool // It has been given a call since its latest late answer.

	mu       sync.Mutex
	runBegan time.Duration
}

// odds says how much likelier the recent calls are from a bad endpoint than from a usual one, less 1.
// This is Page's sequential test, so an old good record does not hide new trouble.
type odds struct{ number }

// add counts a call that did or did not go badly, as that part of its route's calls usually do.
func (o *odds) add(badly bool, usually, ofTheRest float64) {
	ratio := 1 - ofTheRest
	if badly {
		ratio += ofTheRest / min(max(usually, rare), common)
	}
	o.store(min(max((o.load()+1)*ratio, 1), maxOdds) - 1)
}

// Begin notes that a call has begun. Only one late answer counts after each, because when calls stop coming,
// the slow ones are the last to end at any endpoint.
func (r *Record) Begin() {
	if !r.asked.Load() {
		r.asked.Store(true)
	}
}

// Add counts a call that [Routes.Judge] has judged.
func (r *Record) Add(c *Call) {
	failed := c.Result == Failed
	if c.Result == Unknown || !failed && !c.late && r.failing.load()+r.slow.load() == 0 && r.losses.load() <= rare {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	losses := r.losses.load() * (1 - 1.0/lossMemory)
	if failed && c.Busy {
		losses += 1.0 / lossMemory
	} else if !failed && r.losses.load() > strainLosses {
		r.strainedUntil.Store(int64(c.Now + strainLasts))
	}
	r.losses.store(losses)
	if r.run.Load() == 0 {
		r.runBegan = c.Now
	}
	if failed {
		r.run.Add(1)
	} else {
		r.run.Store(0)
	}
	r.failing.add(failed, c.failureRate, badFailures)
	if c.Result == Succeeded && (!c.late || r.asked.Load()) {
		r.slow.add(c.late, c.lateRate, badLateness)
		r.asked.Store(!c.late && r.asked.Load())
	}
	r.heardAt.Store(int64(c.Now))
}

// Merit returns the part of its share that the endpoint deserves.
func (r *Record) Merit(now time.Duration) float64 {
	if failing, slow := r.failing.load(), r.slow.load(); failing > suspectOdds || slow > suspectOdds {
		return min(max(suspectOdds/max(failing, slow), float64(int64(now)-r.heardAt.Load())/float64(forgetAfter)), 1)
	}
	return 1
}

// IsStrained reports whether the endpoint has lately shown that it has no room for more calls.
func (r *Record) IsStrained(now time.Duration) bool { return int64(now) < r.strainedUntil.Load() }

// FailedInARow counts the failures since the latest call that did not fail.
func (r *Record) FailedInARow() int { return int(r.run.Load()) }

// IsDown reports whether at least n calls in a row have failed, the first of them no later than by.
// It takes more on routes that often fail.
func (r *Record) IsDown(n int, by time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.FailedInARow() >= n && r.runBegan <= by && r.failing.load()+1 >= min(math.Pow(oddsPerFailure, float64(n)), downOdds)
}

// Clear forgets the evidence, but not the strain.
func (r *Record) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run.Store(0)
	r.failing.store(0)
	r.slow.store(0)
}
