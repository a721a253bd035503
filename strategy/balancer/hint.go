package balancer

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/strategy/balancer/internal/health"
)

// weighHint counts a call that has been judged, and reports whether it has a hint that speaks for all of e. A hint
// may be for one route or caller, so it takes enough of them in a row to rest an endpoint that has been succeeding.
func (e *endpoint) weighHint(r *report, enough int) bool {
	if n := int64(enough - 1); r.Result == health.Succeeded && !r.isStream && e.excused.Load() != n {
		e.excused.Store(n)
	}
	if r.hint <= 0 || r.Result == health.Unknown {
		return false
	}
	left := e.excused.Add(-1)
	return left < 0 || e.status.Load().State == Ejected
}

// pause is a hint that one execution was given. It binds that execution even if the endpoint does not rest.
type pause struct {
	endpoint *endpoint
	end      time.Duration
}

// pauses has at most one pause for each endpoint. It does not change once it is made.
type pauses []pause

// left returns how much longer the execution must keep away from e.
func (ps pauses) left(e *endpoint, now time.Duration) time.Duration {
	if i := slices.IndexFunc(ps, func(p pause) bool { return p.endpoint == e }); i >= 0 {
		return max(ps[i].end-now, 0)
	}
	return 0
}

func (ps pauses) anyAt(now time.Duration) bool {
	return slices.ContainsFunc(ps, func(p pause) bool { return p.end > now })
}

// pause notes a hint, and returns the execution's latest pauses.
func (x *execution) pause(e *endpoint, end time.Duration) pauses {
	x.mu.Lock()
	defer x.mu.Unlock()
	h := x.history()
	kept := slices.Clone(h.pauses[max(len(h.pauses)+1-maxTried, 0):])
	kept = slices.DeleteFunc(kept, func(p pause) bool { return p.endpoint == e })
	kept = append(kept, pause{e, end})
	h.pauses = kept
	return kept
}
