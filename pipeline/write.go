package pipeline

import "context"

type writeKey struct{}

// writeMark is the value of a writeKey.
type writeMark struct {
	in *frame // the execution in which the mark was made, or nil
}

// WithWrite returns a context whose calls are known beforehand to be writes, which may get only one
// attempt. A balancer then spends other calls on its probes, and the standard stack spares them its default
// attempt timeout. A cache lets them pass. It limits no repeats; [SetRepeatable] does.
func WithWrite(ctx context.Context) context.Context {
	return context.WithValue(ctx, writeKey{}, writeMark{From(ctx).frame})
}

// IsWrite reports whether ctx comes from [WithWrite].
func IsWrite(ctx context.Context) bool { return ctx != nil && ctx.Value(writeKey{}) != nil }

// IsOwnWrite reports whether the execution itself was marked by [WithWrite]. One that only runs inside a
// marked operation, as when a write fetches a token, was not.
func (c Context) IsOwnWrite() bool {
	mark, ok := c.Value(writeKey{}).(writeMark)
	return ok && (c.frame == nil || From(c.frame.operationFrame().caller).frame == mark.in)
}
