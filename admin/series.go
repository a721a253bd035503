package admin

import (
	"time"

	"github.com/holdfast/holdfast/outcome"
)

const (
	intervalLength = 5 * time.Second
	intervalCount  = 60
	window         = intervalCount * intervalLength
)

// interval counts the executions that ended in a span of time.
type interval struct {
	Start time.Time `json:"start"`
	// Succeeded includes an error that is a healthy dependency's answer, such as "not found".
	Succeeded   int64 `json:"succeeded"`
	Failed      int64 `json:"failed"`
	Refused     int64 `json:"refused"`
	Canceled    int64 `json:"canceled"`
	WouldRefuse int64 `json:"would_refuse"`
	// Replaced and RanOut are parts of Succeeded. The first got a fallback or a stale value, and the
	// second a result that a retry or a hedge would have repeated.
	Replaced int64 `json:"replaced"`
	RanOut   int64 `json:"ran_out"`
	// Retries includes hedges.
	Retries int64 `json:"retries"`
	// Mean and Longest leave out refused and cancelled executions, which would make them look better.
	Mean    time.Duration `json:"mean_ns"`
	Longest time.Duration `json:"longest_ns"`

	nanoseconds float64 // the sum behind Mean, which could overflow a Duration
	// Of the executions that reached the dependency, some met a failure, and some of those recovered in another attempt.
	reached, faulted, recovered int64
	// mistaken is the part of reached that failed by the caller's fault alone, and so may never have been sent.
	mistaken int64
}

func (v *interval) addExecution(kind outcome.Kind, took time.Duration, met trail) {
	if met.faulted || kind.IsFault() {
		v.faulted++
		v.reached++
	} else if kind != outcome.KindRejected && kind != outcome.KindCanceled && !met.replaced {
		v.reached++
		if kind == outcome.KindCallerFault {
			v.mistaken++
		}
	}
	switch kind {
	case outcome.KindRejected:
		v.Refused++
		return
	case outcome.KindCanceled:
		v.Canceled++
		return
	case outcome.KindAnswered:
		v.Succeeded++
		switch {
		case met.replaced:
			v.Replaced++
		case met.unwantedBy != "":
			v.RanOut++
		case met.faulted:
			v.recovered++
		}
	default:
		v.Failed++
	}
	v.nanoseconds += float64(took)
	v.Longest = max(v.Longest, took)
}

func (v interval) withMean() interval {
	if n := v.Succeeded + v.Failed; n > 0 {
		v.Mean = time.Duration(v.nanoseconds / float64(n))
	}
	return v
}

func sum(intervals []interval) interval {
	total := interval{Start: intervals[0].Start}
	for _, v := range intervals {
		total.Succeeded += v.Succeeded
		total.Failed += v.Failed
		total.Refused += v.Refused
		total.Canceled += v.Canceled
		total.WouldRefuse += v.WouldRefuse
		total.Replaced += v.Replaced
		total.RanOut += v.RanOut
		total.Retries += v.Retries
		total.reached += v.reached
		total.mistaken += v.mistaken
		total.faulted += v.faulted
		total.recovered += v.recovered
		total.nanoseconds += v.nanoseconds
		total.Longest = max(total.Longest, v.Longest)
	}
	return total.withMean()
}

// series is a ring of intervals. A slot is cleared when it is next used, so nothing has to tick.
type series [intervalCount]interval

// slot returns the index and the start of the interval that t is in. T may be before 1970.
func slot(t time.Time) (int, time.Time) {
	const seconds = int64(intervalLength / time.Second)
	unix := t.Unix()
	unix -= (unix%seconds + seconds) % seconds
	return int((unix/seconds%intervalCount + intervalCount) % intervalCount), time.Unix(unix, 0).UTC()
}

func (s *series) at(t time.Time) *interval {
	i, start := slot(t)
	if !s[i].Start.Equal(start) {
		s[i] = interval{Start: start}
	}
	return &s[i]
}

// upTo returns the intervals of the window that ends at now, the oldest first.
func (s *series) upTo(now time.Time) []interval {
	list := make([]interval, intervalCount)
	for age := range intervalCount {
		i, start := slot(now.Add(-time.Duration(age) * intervalLength))
		v := interval{Start: start}
		if s[i].Start.Equal(start) {
			v = s[i].withMean()
		}
		list[intervalCount-1-age] = v
	}
	return list
}
