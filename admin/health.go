package admin

import (
	"fmt"

	"github.com/holdfast/holdfast/inspect"
)

// A pipeline is also judged by its latest calls, once there are enough of them.
const (
	judgedIntervals = 6
	minJudgedCalls  = 5
	degradedShare   = 0.1
	failingShare    = 0.9
)

// healthOf judges p by its state and its recent calls, since a lone retry has no state to show an outage. The
// reason is set only if too many calls failed.
func (h *handler) healthOf(p sourcedPipeline) (_ inspect.Health, reason string) {
	ofState, rec := known(p.Health()), h.opts.History.find(keyOf(p.Name, p.Instance))
	if rec == nil {
		return ofState, ""
	}
	intervals, _, _ := rec.read(rec.now())
	recent := sum(intervals[len(intervals)-judgedIntervals:])
	bad := recent.Failed + recent.Refused
	calls, ofCalls := bad+recent.Succeeded, inspect.Degraded
	if calls < minJudgedCalls || float64(bad) < degradedShare*float64(calls) {
		return ofState, ""
	}
	if float64(bad) >= failingShare*float64(calls) {
		ofCalls = inspect.Failing
	}
	return max(ofState, ofCalls), fmt.Sprintf("%s of %s calls in the last %s failed or were refused",
		formatCount(bad), formatCount(calls), formatDuration(judgedIntervals*intervalLength))
}
