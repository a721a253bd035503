package admin

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

// A pipeline is judged by its latest calls, once there are enough of them, and by its states.
const (
	judgedIntervals = 6
	judgedSpan      = judgedIntervals * intervalLength
	minJudgedCalls  = 5
	degradedShare   = 0.1
	failingShare    = 0.9
)

// verdict is an answer about health, and its reason.
type verdict struct {
	Health inspect.Health `json:"health"`
	Reason string         `json:"reason"`
	// Latest is the latest failure or refusal that bears on it.
	Latest *eventView `json:"latest,omitempty"`
}

// worse returns the worse of v and other, or v if they are alike.
func (v verdict) worse(other verdict) verdict {
	if other.Health > v.Health {
		v.Health, v.Reason = other.Health, other.Reason
	}
	return v
}

// assessment is the health of a pipeline.
type assessment struct {
	// Health is failing only if callers are not served. Any other trouble makes it degraded.
	Health inspect.Health `json:"health"`
	Reason string         `json:"reason,omitempty"`
	// Callers says whether they are being served, and Dependency whether it is well.
	Callers    verdict `json:"callers"`
	Dependency verdict `json:"dependency"`

	recent interval
}

// assess judges p. Rec is nil if its calls are not known.
func (h *handler) assess(p sourcedPipeline, endpoints pool, rec *record) (a assessment) {
	a.Callers.Reason, a.Dependency.Reason = "no sign of refusals", "no sign of failures"
	if rec != nil {
		now := rec.now()
		var latest latestEntries
		a.recent, latest = rec.readRecent(now)
		a.Callers, a.Dependency = judgeCallers(a.recent), judgeDependency(a.recent)
		if a.recent.faulted > 0 {
			a.Dependency.Latest = h.viewLatest(latest.failure, now)
		}
		if a.recent.Refused > a.recent.Failed {
			a.Callers.Latest = h.viewLatest(latest.refusal, now)
			if a.Callers.Latest != nil {
				a.Callers.Latest.What = wordsRefused // It may be an execution's event.
			}
		} else if a.recent.Failed > 0 {
			a.Callers.Latest = h.viewLatest(latest.callerFault, now)
		}
	}

	// A state that turns calls away harms no caller while they are served in another way.
	lost := a.recent.Failed + a.recent.Refused
	areServed := lost == 0 && a.recent.Succeeded >= minJudgedCalls || a.recent.Replaced > lost
	if !areServed {
		a.Callers = a.Callers.worse(h.worstState(p, turnsAway(p.Pipeline, endpoints)))
	}
	a.Dependency = a.Dependency.worse(h.judgeDependencyByState(p))

	trouble := verdict{}.worse(a.Dependency).worse(h.worstState(p, func(int, *inspect.State) bool { return true }))
	if p.Hold != nil {
		trouble = trouble.worse(verdict{Health: inspect.Degraded, Reason: "its retries are off"})
	}
	trouble.Health = min(trouble.Health, inspect.Degraded)
	whole := verdict{}.worse(a.Callers).worse(trouble)
	a.Health, a.Reason = whole.Health, whole.Reason
	return a
}

func (h *handler) viewLatest(e *entry, now time.Time) *eventView {
	if e == nil {
		return nil
	}
	return new(h.viewEvent(*e, now))
}

// judgeCallers counts a call that got less than it asked for as degraded, however many do.
func judgeCallers(recent interval) verdict {
	lost := recent.Failed + recent.Refused
	calls := lost + recent.Succeeded
	if calls == 0 {
		return verdict{Reason: "no calls in the last " + formatDuration(judgedSpan)}
	}
	v := verdict{Health: grade(lost+recent.Replaced+recent.RanOut, lost, calls)}
	switch max(lost, recent.Replaced, recent.RanOut) {
	case 0:
		v.Reason = ofCalls(calls, calls, "succeeded")
	case lost:
		v.Reason = ofCalls(lost, calls, "failed or "+wasOrWere(lost)+" refused")
	case recent.Replaced:
		v.Reason = ofCalls(recent.Replaced, calls, "got a fallback or a stale value")
	default:
		v.Reason = ofCalls(recent.RanOut, calls, "ran out of retries on an unwanted result")
	}
	if lost > 0 && lost < max(recent.Replaced, recent.RanOut) {
		v.Reason += fmt.Sprintf(", and %s failed or %s refused", options.Count(lost), wasOrWere(lost))
	}
	return v
}

func judgeDependency(recent interval) verdict {
	calls := max(recent.reached, recent.faulted)
	switch {
	case calls <= 0:
		return verdict{Reason: "no call has reached it in the last " + formatDuration(judgedSpan)}
	case recent.faulted == 0 && recent.mistaken >= calls:
		return verdict{Reason: "not known: " + ofCalls(calls, calls, "failed by the caller's fault")}
	case recent.faulted == 0:
		return verdict{Reason: ofCalls(calls-recent.mistaken, calls-recent.mistaken, "had no failure")}
	}
	v := verdict{Health: grade(recent.faulted, recent.faulted-recent.recovered, calls), Reason: ofCalls(recent.faulted, calls, "met a failure")}
	if recent.recovered > 0 {
		v.Reason += ", and another attempt saved " + options.Count(recent.recovered)
	}
	return v
}

// grade judges calls of which some were troubled, and some of those lost.
func grade(troubled, lost, calls int64) inspect.Health {
	switch {
	case calls < minJudgedCalls || float64(troubled) < degradedShare*float64(calls):
		return inspect.Healthy
	case float64(lost) < failingShare*float64(calls):
		return inspect.Degraded
	}
	return inspect.Failing
}

func ofCalls(n, calls int64, what string) string {
	return fmt.Sprintf("%s of %s in the last %s %s", options.Count(n), options.Plural(calls, "call", "calls"), formatDuration(judgedSpan), what)
}

func wasOrWere(n int64) string {
	if n == 1 {
		return "was"
	}
	return "were"
}
