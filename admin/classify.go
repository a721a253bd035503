package admin

import (
	"errors"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/telemetry"
)

// eventClass says where in a History an event goes.
type eventClass int

const (
	classUnknown eventClass = iota
	classIgnored
	classExecution
	classRetry
	classRefusal
	classWouldRefuse
	classChange
	classReload
	classOther
)

const (
	wordsRefused     = "refused"
	wordsWouldRefuse = "would refuse"
)

func classify(e *telemetry.Event) eventClass {
	switch class, _ := builtInEvent(e.Name); {
	case class != classUnknown:
		return class
	case errors.Is(e.Err, outcome.ErrRejected):
		return classRefusal
	case e.Reason != "":
		return classOther
	}
	return classIgnored
}

// builtInEvent returns the class of one of the library's events, and its name in plain words. The
// names are spelled out, since their packages would link every strategy and a YAML parser.
func builtInEvent(name string) (eventClass, string) {
	switch name {
	case telemetry.PipelineExecuted:
		return classExecution, ""
	case telemetry.OnRetry, "OnHedging":
		return classRetry, ""

	// These may carry the rejection of an inner layer, which has reported it already.
	case telemetry.PipelineExecuting, telemetry.ExecutionAttempt, "OnFallback", "OnTimeout", "Chaos.OnFault", "Chaos.OnOutcome",
		"OnCacheHit", "OnCacheMiss", "OnCacheShared", "OnCacheStale", "OnCacheRefreshed":
		return classIgnored, ""
	case telemetry.OnWarning: // The snapshot has the warnings.
		return classIgnored, ""

	case "OnCircuitRejected", "OnRateLimiterRejected":
		return classRefusal, wordsRefused
	case "OnBudgetExhausted":
		return classRefusal, "retry refused"
	case "OnCircuitWouldReject", "OnLimiterWouldReject":
		return classWouldRefuse, wordsWouldRefuse

	case telemetry.OnHoldStarted:
		return classChange, "hold started"
	case telemetry.OnHoldEnded:
		return classChange, "hold ended"
	case "OnCircuitOpened":
		return classChange, "circuit opened"
	case "OnCircuitHalfOpened":
		return classChange, "circuit half-open"
	case "OnCircuitClosed":
		return classChange, "circuit closed"
	case "OnEndpointEjected":
		return classChange, "endpoint ejected"
	case "OnEndpointDrained":
		return classChange, "endpoint drained"
	case "OnEndpointReturned":
		return classChange, "endpoint returned"
	case "OnLimitImposed":
		return classChange, "limit imposed"
	case "OnLimitLifted":
		return classChange, "limit lifted"
	case "OnRedisUnavailable":
		return classChange, "Redis unavailable"
	case "OnRedisRecovered":
		return classChange, "Redis recovered"

	// Any call can bring one of these about, so they could crowd out the changes.
	case "OnEndpointResting":
		return classOther, "endpoint resting"
	case "OnLimiterPaused":
		return classOther, "limiter paused"
	case telemetry.OnPanic:
		return classOther, "panic"

	case "OnReload":
		return classReload, "reloaded"
	case "OnReloadFailed":
		return classReload, "reload failed"
	}
	return classUnknown, ""
}
