package cache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
)

const defaultMaxBackoff = 30 * time.Second

// Options configure a cache strategy. Key is required.
type Options[T any] struct {
	// Name identifies the layer in errors and events. Empty means "cache".
	Name string
	// Key names the value that a call asks for. It must cover all that the value depends on, such as
	// the user. A call with the empty key bypasses the cache, as does one under [pipeline.WithWrite].
	Key func(context.Context) string
	// Namespace keeps the values apart from those of strategies with another Namespace in the same Store.
	// Give one to each Key that means something else, such as a user's number and an organization's.
	Namespace string
	// TTL is how long a value is returned with no call, less up to a tenth at random. With 0 nothing
	// is stored, and concurrent callers of one key only share their call.
	// To call every time and keep the last good value only for failures, set a nanosecond.
	TTL time.Duration
	// Lifetime, if set, says how long from now a new value is valid, as a token is until it expires.
	// That replaces the value's TTL, unless Lifetime returns false. A value with a lifetime of 0 or less
	// goes to the callers who are waiting for it, and is not stored. Subtract the time that a caller needs to use it.
	Lifetime func(T) (time.Duration, bool)
	// StaleAfterLifetime lets MaxStale run past a value's Lifetime. Without it no value is served after that.
	StaleAfterLifetime bool
	// MaxStale is how long after its TTL a value may stand in for a call that fails, is rejected, or has
	// not answered shortly before the caller's deadline.
	MaxStale time.Duration
	// SoftTimeout, unless 0, is the longest that a caller waits while there is a stale value.
	// A call to replace such a value runs in the background, and goes on after its caller has left, so
	// the operation must be safe to run after Execute has returned. The Store bounds these calls; see
	// [StoreOptions] and [Store.Shutdown]. Unless it has MaxRefreshes, a caller who cancels while it
	// still waits cancels its call.
	//
	// After a permanent error that came too late for its callers, the next ones wait up to twice as
	// long as that call took, or they would never see the error.
	SoftTimeout time.Duration
	// MaxBackoff bounds the growing time after a failure in which a stale value is served with no
	// call. 0 means 30 seconds.
	MaxBackoff time.Duration
	// ShouldHandle picks the failures: they are not stored, and a stale value takes their place. No error
	// is ever stored. Nil means the dependency's faults and local rejections, but no permanent error.
	ShouldHandle predicate.Predicate[T]
	// Weight, if set, gives a value's part of the Store's MaxSize, such as its bytes. It counts as at least 1.
	// It needs a Store. Each value takes about 230 bytes besides itself, and one that is heavier than
	// MaxSize is not kept.
	Weight func(T) int
	// Store keeps the values, and can invalidate them or refresh them in the background. Nil gives
	// the strategy one of its own, with [StoreDefaults].
	Store *Store
	// OnStale runs before a stale value is returned.
	OnStale func(Stale)
}

// Stale describes a stale value that is about to be returned.
type Stale struct {
	Context pipeline.Context
	// Age is the time since the value was stored, and Err the failure that it hides.
	Age time.Duration
	Err error
}

// Defaults returns a cache whose values are fresh for a minute, and are never served stale. It still needs a Key.
func Defaults[T any]() Options[T] { return Options[T]{TTL: time.Minute} }

// Validate reports every invalid field, and a T that can be read only once. [pipeline.New] calls it.
func (o Options[T]) Validate() error {
	var p check.Problems
	if o.Key == nil {
		p.Addf("Key", "is nil: must be a function that names the value that a call asks for")
	}
	p.NotNegative("TTL", o.TTL)
	p.NotNegative("MaxStale", o.MaxStale)
	p.Delay("SoftTimeout", o.SoftTimeout)
	p.Delay("MaxBackoff", o.MaxBackoff)
	if o.Store != nil {
		p.Nested("Store", o.Store.Validate())
	} else if o.Weight != nil {
		p.Addf("Weight", "is set with no Store: make one whose MaxSize is in the same unit")
	}
	return errors.Join(p.Err(), checkShareable(reflect.TypeFor[T]()))
}

func (o *Options[T]) summary() string {
	switch {
	case o.Lifetime != nil && o.StaleAfterLifetime:
		return fmt.Sprintf("fresh for each value's lifetime, stale for %v more", o.MaxStale)
	case o.Lifetime != nil:
		return "fresh for each value's lifetime"
	case o.TTL == 0:
		return "shares calls only"
	case o.MaxStale == 0:
		return fmt.Sprintf("fresh for %v", o.TTL)
	}
	return fmt.Sprintf("fresh for %v, stale for %v more", o.TTL, o.MaxStale)
}
