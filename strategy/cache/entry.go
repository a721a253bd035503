package cache

import (
	"cmp"
	"math"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/clock"
)

const (
	// maxJitter is the largest share by which a value's TTL is shortened.
	maxJitter = 0.1
	// forever is longer than any wait.
	forever = time.Duration(math.MaxInt64)
)

// valueID names a value.
type valueID struct {
	key string
	variant
}

// variant tells the values of one key apart. An operation that returns any counts as one type, whatever it returns.
type variant struct {
	namespace  string
	resultType reflect.Type
}

// entry is a stored value. It keeps no TTL, so that new options apply to it at once.
type entry struct {
	value    any
	variant  variant
	weight   int
	age      clock.Stopwatch
	jitter   float64
	lifetime time.Duration
	expires  bool // The value has a lifetime of its own.
	// renewAfter, unless 0, says that the value was made from a stale one, and is fresh only until this age.
	renewAfter time.Duration

	backoff        atomic.Pointer[backoff]
	refreshing     atomic.Bool  // Hits check this to avoid the lock during a refresh.
	patience       atomic.Int64 // If longer, it takes the place of the SoftTimeout; see notePermanentError.
	refusedRetries atomic.Int64 // the calls to replace it that failed, and were then refused another attempt
}

// freshFor returns the age at which e stops being fresh.
func (e *entry) freshFor(ttl time.Duration) time.Duration {
	return min(ttl-time.Duration(float64(ttl)*e.jitter), cmp.Or(e.renewAfter, forever))
}

// entries is an immutable list of one key's values, one for each variant.
type entries struct {
	*entry
	others *entries
}

func (list *entries) find(v variant) *entry {
	for ; list != nil && list.entry != nil; list = list.others {
		if list.variant == v {
			return list.entry
		}
	}
	return nil
}

// without returns the entries of the other variants, or nil.
func (list *entries) without(v variant) (rest *entries) {
	for ; list != nil && list.entry != nil; list = list.others {
		if list.variant != v {
			rest = &entries{entry: list.entry, others: rest}
		}
	}
	return rest
}

func (list *entries) totalWeight() uint32 {
	var sum uint64
	for ; list != nil; list = list.others {
		sum += min(uint64(list.weight), math.MaxUint32)
	}
	return uint32(min(sum, math.MaxUint32))
}
