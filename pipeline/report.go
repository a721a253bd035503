package pipeline

import (
	"cmp"
	"context"

	"github.com/holdfast/holdfast/telemetry"
)

type operationKey struct{}

// WithOperationKey returns a context whose executions label their events with
// key. The key becomes a metric attribute, so take it from a small fixed set:
// "GetUser", not a URL. An execution started inside the operation, such as that
// of an HTTP client, has the same key unless it is given another.
func WithOperationKey(ctx context.Context, key string) context.Context {
	if ctx == nil { // Execute reports it
		return nil
	}
	return &keyedOperation{Context: ctx, key: key}
}

// OperationKey returns the key that [WithOperationKey] gave ctx, or "". See also [Route].
func OperationKey(ctx context.Context) string {
	if ctx == nil {
		return ""
	}
	if op, ok := ctx.Value(operationKey{}).(*keyedOperation); ok {
		return op.key
	}
	return ""
}

// Layer returns the name of the layer that c was given to, as events have it. In an operation it is "".
func (c Context) Layer() string {
	if c.frame == nil {
		return ""
	}
	return c.config().strategy
}

// Listening reports whether the pipeline has listeners. When it has none, build
// no event and read no clock for one.
func (c Context) Listening() bool {
	f := c.frame
	return f != nil && (len(c.config().Listeners) > 0 || len(f.inherited.Listeners) > 0)
}

// Report fills in e's Source, StrategyKind and OperationKey, applies
// SeverityOf, and hands e to each listener. An operation is in no strategy, so
// there e keeps its own Source.Strategy and StrategyKind. Hold no lock while
// reporting.
func (c Context) Report(e telemetry.Event) {
	if c.Listening() {
		c.report(&e)
	}
}

func (c Context) report(e *telemetry.Event) {
	at := c.config()
	opts := &at.Options
	if c.frame.outermost != nil {
		inherited := c.settings()
		opts = &inherited.Options
	}
	e.Source.Pipeline, e.Source.Instance = opts.Name, opts.Instance
	if at.strategy != "" {
		e.Source.Strategy, e.StrategyKind = at.strategy, at.kind
	}
	e.OperationKey = cmp.Or(OperationKey(c.inner()), e.OperationKey)
	if opts.SeverityOf != nil {
		e.Severity = opts.SeverityOf(*e)
	}
	if e.Severity <= telemetry.None {
		return
	}
	ctx := c.AsContext()
	for _, l := range opts.Listeners {
		l.Handle(ctx, *e)
	}
}
