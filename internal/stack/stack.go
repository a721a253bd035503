// Package stack fits the options of a standard stack's parts to the stack. The stack uses
// it, and so does the registry, which makes those parts itself to keep their state.
package stack

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// Adaptive returns a copy of opts for a stack with the given key and attempt timeout.
// A call waits for a permit no longer than a bare call would wait for its answer.
func Adaptive(opts limiter.AdaptiveOptions, key func(context.Context) string, maxKeys int, attemptTimeout time.Duration) limiter.AdaptiveOptions {
	if opts.Key == nil {
		opts.Key, opts.MaxKeys = key, maxKeys
	}
	if most := max(attemptTimeout, opts.OverloadWait); attemptTimeout > 0 && (opts.MaxWait == 0 || opts.MaxWait > most) {
		opts.MaxWait = most
	}
	return opts
}

// Budget returns a copy of opts for a stack with the given key.
func Budget(opts budget.Options, key func(context.Context) string, maxKeys int) budget.Options {
	if opts.Key == nil {
		opts.Key, opts.MaxKeys = key, maxKeys
	}
	return opts
}
