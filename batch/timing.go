package batch

import "time"

const (
	// A call that returns within localTime has made no round trip, and one that takes remoteTime probably has.
	localTime  = 50 * time.Microsecond
	remoteTime = 250 * time.Microsecond
	// The dependency is taken to be remote once minRun calls, and one in remoteShare, have taken remoteTime.
	// Fewer may be the pauses of a busy process.
	remoteShare = 8
)

// timing finds the calls in which the operation skipped its item, or had the answer in memory. Their success
// says nothing of the dependency, and in an outage would make all other items look bad.
//
// Failures are counted apart, since any number of skipped items may lie between them.
type timing struct{ failures, others durations }

func (t *timing) add(took time.Duration, failed bool) {
	d := &t.others
	if failed {
		d = &t.failures
	}
	d.calls++
	if took >= remoteTime {
		d.slow++
	}
}

// skipped reports whether a call was too quick to have reached the dependency. None is, if that is in this process.
func (t *timing) skipped(took time.Duration) bool {
	return took < localTime && (t.failures.remote() || t.others.remote())
}

// durations counts calls, and those that took remoteTime.
type durations struct{ calls, slow int }

func (d durations) remote() bool { return d.slow >= minRun && d.slow*remoteShare >= d.calls }
