package cache

import (
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/telemetry"
)

var errNotMade = errors.New("was not made by NewStore")

// StoreOptions configure a [Store]. Start from [StoreDefaults].
type StoreOptions struct {
	// MaxSize bounds the number of values, or with [Options.Weight] their weight. It is at least 1.
	MaxSize int
	// MaxRefreshes, unless 0, lets that many calls at a time replace a stored value in the background.
	// A hit in the last fifth of its TTL then starts one, and a call goes on after its callers have been
	// given the stale value. The operation must be safe to run after Execute has returned.
	// A panic there reaches the caller who started the call, if that one still waits. Otherwise it counts
	// as a failure and is reported as OnPanic. Calls beyond MaxRefreshes run in the foreground.
	//
	// It also bounds the calls that [Options.SoftTimeout] puts in the background, for which 0 means 1,000.
	// Beyond that, their callers wait for room.
	MaxRefreshes int
	// RefreshTimeout limits each of those calls. 0 means 30 seconds, or the SoftTimeout if that is longer.
	RefreshTimeout time.Duration
}

// StoreDefaults returns a store for 10,000 values that refreshes none before it expires.
func StoreDefaults() StoreOptions { return StoreOptions{MaxSize: 10_000} }

// Validate reports every invalid field.
func (o StoreOptions) Validate() error {
	var p check.Problems
	p.AtLeast("MaxSize", o.MaxSize, 1)
	p.AtLeast("MaxRefreshes", o.MaxRefreshes, 0)
	p.Delay("RefreshTimeout", o.RefreshTimeout)
	return p.Err()
}

// Store keeps the values of a cache, and its calls in flight. Strategies of any type can share one, and
// those with the same result type and Namespace then share its keys. When it is full, it drops the values that
// are least likely to be asked for again. Make one with [NewStore].
type Store struct {
	settings  check.Settings[StoreOptions]
	values    *otter.Cache[string, entries]
	counters  counters
	shareable shareableTypes

	// mu guards every change of values, so that a call cannot store its result after an invalidation.
	mu        sync.Mutex
	flights   map[string][]*flight // by key, oldest first
	refreshes map[*refresh]struct{}
	room      chan struct{} // It is made for callers who wait, and closed when a refresh ends.
	shutDown  bool
}

// NewStore returns an empty store. [pipeline.New] reports invalid options.
func NewStore(opts StoreOptions) *Store {
	s := &Store{counters: newCounters(), flights: make(map[string][]*flight), refreshes: make(map[*refresh]struct{})}
	s.settings.Init(opts)
	// With no expiry and this executor, otter starts no goroutine and reads no clock.
	s.values = otter.Must(&otter.Options[string, entries]{
		MaximumWeight: uint64(max(opts.MaxSize, 1)),
		Weigher:       func(_ string, list entries) uint32 { return list.totalWeight() },
		Executor:      func(task func()) { task() },
	})
	return s
}

func (s *Store) made() bool { return s != nil && s.values != nil }

// Validate reports every invalid field of the options.
func (s *Store) Validate() error {
	if !s.made() {
		return errNotMade
	}
	_, err := s.settings.Load()
	return err
}

// Configure replaces the options, if they are valid. The values stay, as far as they fit.
func (s *Store) Configure(opts StoreOptions) error {
	if !s.made() {
		return errNotMade
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.settings.Replace(opts); err != nil {
		return err
	}
	s.values.SetMaximum(uint64(opts.MaxSize))
	return nil
}

// Invalidate removes the values of key, whatever their type and namespace, so that they are not even served stale. A
// call that has begun still answers the callers that it has, but takes no more and stores nothing.
func (s *Store) Invalidate(key string) {
	if !s.made() {
		return
	}
	key = keyed.Bounded(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	outdate(s.flights[key])
	delete(s.flights, key)
	s.values.Invalidate(key)
}

// InvalidateAll is [Store.Invalidate] for every key.
func (s *Store) InvalidateAll() {
	if !s.made() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, flights := range s.flights {
		outdate(flights)
	}
	clear(s.flights)
	s.values.InvalidateAll()
}

// Gauges gives the calls answered so far by their [Source], the size, and the refreshes under way.
func (s *Store) Gauges() []telemetry.Gauge {
	if !s.made() {
		return nil
	}
	s.mu.Lock()
	refreshes := len(s.refreshes)
	s.mu.Unlock()
	return append(s.counters.gauges(),
		telemetry.Gauge{Name: telemetry.GaugeCacheSize, Value: int64(min(s.values.WeightedSize(), math.MaxInt64))},
		telemetry.Gauge{Name: telemetry.GaugeCacheRefreshes, Value: int64(refreshes)})
}

// get returns the entry of a value, or nil. It needs no lock.
func (s *Store) get(id valueID) *entry {
	list, _ := s.values.GetIfPresent(id.key)
	return list.find(id.variant)
}

// put replaces the entry of a value, or with nil removes it. The caller holds mu.
func (s *Store) put(id valueID, e *entry) {
	old, _ := s.values.GetEntryQuietly(id.key)
	list := old.Value.without(id.variant)
	if e != nil {
		list = &entries{entry: e, others: list}
	}
	if list == nil {
		s.values.Invalidate(id.key)
	} else {
		s.values.Set(strings.Clone(id.key), *list) // The key may be a slice of a large request.
	}
}
