// Package resend carries from the HTTP transport to tracing how often a request has been
// sent before, so that neither has to link the other.
package resend

import "context"

type key struct{}

// WithCount returns the context for a request that was sent n times before.
func WithCount(ctx context.Context, n int) context.Context { return context.WithValue(ctx, key{}, n) }

// Count returns the number that WithCount set, or 0.
func Count(ctx context.Context) int {
	n, _ := ctx.Value(key{}).(int)
	return n
}
