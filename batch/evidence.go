package batch

import (
	"slices"
	"time"
)

const (
	// The batch pauses when from minRun to maxRun calls have failed with no later success. Each false alarm doubles the number.
	minRun = 16
	maxRun = 256
	// A pause that takes more than falseAlarm probes was an outage. Only that many of its last failures count.
	falseAlarm = 8
	// A job is given up after from minStrikes to maxStrikes failures that count; see [evidence.convicts].
	minStrikes = 5
	maxStrikes = 250
)

// span places a call among the others, by a counter that each start and end advances. Unlike a clock, that has no ties.
type span struct{ start, end uint64 }

// vouchesFor reports whether a success shows that the dependency was up after a failure. It
// must have both started and ended later, since an outage may spoil a call at either end.
func (s span) vouchesFor(failure span) bool { return s.start > failure.start && s.end > failure.end }

// record is what is known against one job.
type record struct {
	strikes  int       // the failures that count
	doubts   int       // the failures that no success has vouched for yet
	since    time.Time // of the first of those
	struckBy span      // One success gives at most one strike.
	half     bool      // the job comes of a split, so its first strike may be the other half's
	closed   bool      // the job has finished
}

// doubt is a failure that may be the job's or an outage's.
type doubt struct {
	span
	record *record
}

// level is about the jobs with one number of strikes.
type level struct {
	open      int // are unfinished
	recovered int // have succeeded
	relapsed  int // have had another strike
}

// evidence tells bad items from an outage, by which calls succeed after which failures.
type evidence struct {
	doubts      []doubt
	silentSince time.Time // of the first failure since the latest success, or zero
	tolerance   int       // the doubts that pause the batch
	levels      [maxStrikes + 1]level
	hardest     int // the most strikes from which a job has recovered
}

// alarmed reports whether so many failures are in doubt that there may be an outage.
func (e *evidence) alarmed() bool { return len(e.doubts) >= e.tolerance }

// failed notes a failure that will count if a success vouches for it.
func (e *evidence) failed(r *record, call span, now time.Time) {
	if r.doubts == 0 {
		r.since = now
	}
	if e.silentSince.IsZero() {
		e.silentSince = now
	}
	r.doubts++
	e.doubts = append(e.doubts, doubt{call, r})
}

// succeeded settles the doubts that a success vouches for. Probes is how many the present pause has taken.
func (e *evidence) succeeded(call span, probes int) {
	wasAlarmed, excused := e.alarmed(), 0
	if probes > falseAlarm {
		excused = len(e.doubts) - falseAlarm
	}
	for i, d := range e.doubts {
		if !call.vouchesFor(d.span) {
			continue
		}
		d.record.doubts--
		if i >= excused && d.record.struckBy != call {
			d.record.struckBy = call
			e.strike(d.record)
		}
	}
	e.doubts = slices.DeleteFunc(e.doubts, func(d doubt) bool { return call.vouchesFor(d.span) })
	e.silentSince = time.Time{}
	switch {
	case !wasAlarmed || e.alarmed():
	case probes > falseAlarm:
		e.tolerance = minRun
	default:
		e.tolerance = min(2*e.tolerance, maxRun)
	}
}

func (e *evidence) strike(r *record) {
	if !r.closed && r.strikes < maxStrikes {
		e.levels[r.strikes].relapsed++
		e.setStrikes(r, r.strikes+1)
	}
}

func (e *evidence) setStrikes(r *record, n int) {
	e.levels[r.strikes].open--
	e.levels[n].open++
	r.strikes = n
}

// recovered notes that the failures of a job were bad luck, so that others get more tries and an alarm more heed.
func (e *evidence) recovered(r *record) {
	if r.strikes > 0 && (!r.half || r.strikes > 1) {
		e.levels[r.strikes].recovered++
		e.hardest, e.tolerance = max(e.hardest, r.strikes), max(e.tolerance/2, minRun)
	}
}

func (e *evidence) open(r *record) { e.levels[r.strikes].open++ }

// split opens other as one half of r. Both keep the doubts and at most one strike, since either may be at fault.
func (e *evidence) split(r, other *record) {
	e.setStrikes(r, min(r.strikes, 1))
	r.half = true
	*other = *r
	e.open(other)
	// One doubt serves for all, or splits would multiply them.
	other.doubts = 0
	if i := slices.IndexFunc(e.doubts, func(d doubt) bool { return d.record == r }); i >= 0 {
		other.doubts, e.doubts = 1, append(e.doubts, doubt{e.doubts[i].span, other})
	}
}

func (e *evidence) close(r *record) {
	e.levels[r.strikes].open--
	r.closed = true
}

// rest starts the time of an outage afresh. Enough doubts stay to keep a paused batch so.
func (e *evidence) rest() {
	e.silentSince = time.Time{}
	e.doubts = slices.Delete(e.doubts, 0, max(len(e.doubts)-e.tolerance, 0))
}

// convicts reports whether a job has failed far more often than any that went on to succeed.
func (e *evidence) convicts(r *record) bool {
	return r.strikes >= min(minStrikes+2*e.hardest, maxStrikes)
}

// onlySuspects reports whether every unfinished job has a strike, and is unlike those that tend to recover.
func (e *evidence) onlySuspects() bool {
	if e.levels[0].open > 0 {
		return false
	}
	recovering := false
	for _, l := range e.levels[1:min(e.hardest+2, len(e.levels))] {
		if l.recovered+l.relapsed > minRun { // A level with fewer is taken to be like the one below.
			recovering = l.recovered > l.relapsed
		}
		if recovering && l.open > 0 {
			return false
		}
	}
	return true
}

// silence returns how long calls had been failing, with no success, at the given time.
func (e *evidence) silence(at time.Time) time.Duration {
	if e.silentSince.IsZero() {
		return 0
	}
	return at.Sub(e.silentSince)
}

// widespread reports whether too many jobs are in doubt for each to be at fault.
func (e *evidence) widespread() bool {
	jobs := make(map[*record]bool)
	for _, d := range e.doubts {
		if d.record.strikes == 0 {
			jobs[d.record] = true
		}
	}
	return len(jobs) >= minRun
}
