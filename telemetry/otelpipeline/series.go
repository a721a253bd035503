package otelpipeline

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/internal/label"
)

// maxAttempt caps attempt.number, since an unlimited retry would otherwise add
// a series with each attempt.
const maxAttempt = 10

// series is one attribute set, and what it was built from. It is immutable.
type series struct {
	source                              telemetry.Source
	name, kind, operationKey, errorType string
	severity                            telemetry.Severity
	attempt                             int
	handled                             bool
	extra                               []attribute.KeyValue

	// Whole slices are kept because a variadic call through an interface
	// would allocate one.
	record []metric.RecordOption
	add    []metric.AddOption
	answer []metric.AddOption // for [cacheCalls], or nil if the event is no answer of a cache
}

func attemptOf(e *telemetry.Event) int { return min(max(e.Attempt, 0), maxAttempt) }

func newSeries(e *telemetry.Event, errorType string, extra []attribute.KeyValue) *series {
	s := &series{
		source: e.Source, name: e.Name, kind: e.StrategyKind, errorType: errorType,
		operationKey: strings.Clone(e.OperationKey), // it may be a slice of a large request
		severity:     e.Severity, attempt: attemptOf(e), handled: e.Handled,
		extra: slices.Clone(extra),
	}
	set := metric.WithAttributeSet(s.attributes())
	s.record, s.add = []metric.RecordOption{set}, []metric.AddOption{set}
	if state := cacheState(e.Name); state != "" {
		s.answer = cacheAnswer(e.Source, state)
	}
	return s
}

func (s *series) matches(e *telemetry.Event, errorType string, extra []attribute.KeyValue) bool {
	return s.attempt == attemptOf(e) && s.severity == e.Severity && s.handled == e.Handled &&
		s.name == e.Name && s.source == e.Source && s.kind == e.StrategyKind && s.operationKey == e.OperationKey &&
		s.errorType == errorType && slices.Equal(s.extra, extra)
}

func (s *series) attributes() attribute.Set {
	var attrs []attribute.KeyValue
	// The user's come first: in a set, the last of one name wins.
	for _, kv := range s.extra {
		if kv.Valid() {
			attrs = append(attrs, validAttribute(kv))
		}
	}
	attrs = sourceAttributes(attrs, s.source)
	text := func(key, value string) { attrs = appendText(attrs, key, value) }
	text(label.StrategyKind, cmp.Or(s.kind, s.source.Strategy))
	text(label.OperationKey, s.operationKey)
	text(label.EventName, s.name)
	text(label.Severity, s.severity.String())
	text(label.ErrorType, s.errorType)
	if s.attempt > 0 || s.name == telemetry.ExecutionAttempt || s.name == telemetry.OnRetry {
		attrs = append(attrs, attribute.Int(label.Attempt, s.attempt))
	}
	if s.handled || s.name == telemetry.ExecutionAttempt {
		attrs = append(attrs, attribute.Bool(label.Handled, s.handled))
	}
	return attribute.NewSet(attrs...)
}
