// Package label has the attribute names and values that logs, metrics and
// spans have in common.
package label

// Attribute names.
const (
	Pipeline     = "pipeline.name"
	Instance     = "pipeline.instance"
	Strategy     = "strategy.name"
	StrategyKind = "strategy.kind"
	OperationKey = "operation.key"
	EventName    = "event.name"
	Severity     = "event.severity"
	Attempt      = "attempt.number"
	Handled      = "attempt.handled"
	ErrorType    = "error.type"
	State        = "strategy.state"
	Endpoint     = "balancer.endpoint"

	// These take too many values for a metric.
	Duration     = "event.duration"
	Delay        = "event.delay"
	Suppressed   = "event.suppressed"
	ErrorMessage = "exception.message"
)
