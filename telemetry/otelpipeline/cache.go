package otelpipeline

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	// maxCached is the most attribute sets that a listener keeps.
	maxCached = 4096
	// A table that is at most half full keeps probes short, and ends each one.
	cacheSlots = 2 * maxCached
	shapeSlots = 256
)

// cache keeps attribute sets. A slot is written once and never emptied, so a
// lookup takes no lock and writes no shared memory. Once the cache is full, a
// set that is not in it is built for each measurement: slower, but not lost.
type cache struct {
	// byShape keeps the first series of each shape. Most programs have so few
	// series that this finds them without hashing any text.
	byShape [shapeSlots]atomic.Pointer[series]
	slots   [cacheSlots]atomic.Pointer[series]
	seed    maphash.Seed

	mu   sync.Mutex // serializes writers
	size atomic.Int32
}

func newCache() *cache { return &cache{seed: maphash.MakeSeed()} }

func (c *cache) get(e *telemetry.Event, errorType string, extra []attribute.KeyValue) *series {
	shape := shapeOf(e, errorType)
	first := &c.byShape[shape%shapeSlots]
	if s := first.Load(); s != nil && s.matches(e, errorType, extra) {
		return s
	}
	hash := c.hash(shape, e, errorType, extra)
	if s, _ := c.find(hash, e, errorType, extra); s != nil {
		return s
	}
	built := newSeries(e, errorType, extra)
	if c.size.Load() == maxCached {
		return built
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, free := c.find(hash, e, errorType, extra); free != nil && c.size.Load() < maxCached {
		free.Store(built)
		first.CompareAndSwap(nil, built)
		c.size.Add(1)
	}
	return built
}

// find returns the series, or else the free slot where it belongs.
func (c *cache) find(hash uint64, e *telemetry.Event, errorType string, extra []attribute.KeyValue) (*series, *atomic.Pointer[series]) {
	for i := hash; ; i++ {
		slot := &c.slots[i%cacheSlots]
		switch s := slot.Load(); {
		case s == nil:
			return nil, slot
		case s.matches(e, errorType, extra):
			return s, nil
		}
	}
}

// shapeOf mixes an event's numbers with the lengths of its texts.
func shapeOf(e *telemetry.Event, errorType string) uint {
	return uint(len(e.Name) + 7*len(e.Source.Pipeline) + 13*len(e.Source.Instance) + 19*len(e.Source.Strategy) +
		29*len(e.OperationKey) + 37*len(errorType) + 43*attemptOf(e) + 53*int(e.Severity))
}

func (c *cache) hash(shape uint, e *telemetry.Event, errorType string, extra []attribute.KeyValue) uint64 {
	const mix = 0x9e3779b97f4a7c15 // odd, so multiplying loses nothing
	h := uint64(shape) * mix
	for _, text := range [...]string{e.Name, e.Source.Pipeline, e.Source.Instance, e.Source.Strategy, e.OperationKey, errorType} {
		if text != "" {
			h = h*mix + maphash.String(c.seed, text)
		}
	}
	for _, kv := range extra {
		h = h*mix + maphash.Comparable(c.seed, kv)
	}
	return h
}
