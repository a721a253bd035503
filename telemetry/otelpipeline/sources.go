package otelpipeline

import (
	"slices"
	"sync"

	"github.com/holdfast/holdfast/telemetry"
)

// minSweep is the fewest readers that are worth searching for dead ones.
const minSweep = 64

// sources keeps the readers of live pipelines. The zero value is empty.
type sources struct {
	mu      sync.Mutex // never locked while reading, which runs a strategy's code
	list    []*reader  // oldest first
	sweepAt int
}

type reader struct {
	source telemetry.Source
	read   func() ([]telemetry.Gauge, bool)
}

// add also forgets dead readers each time the list doubles, since nothing else
// would in a program that never collects its metrics.
func (s *sources) add(r *reader) {
	s.mu.Lock()
	s.list = append(s.list, r)
	sweep := len(s.list) >= max(s.sweepAt, minSweep)
	if sweep {
		s.sweepAt = 2 * len(s.list) // so that concurrent calls do not sweep too
	}
	s.mu.Unlock()
	if sweep {
		s.readAll()
	}
}

// readAll returns the gauges of each source's live readers, oldest first, and
// forgets the dead ones.
func (s *sources) readAll() map[telemetry.Source][][]telemetry.Gauge {
	s.mu.Lock()
	list := slices.Clone(s.list)
	s.mu.Unlock()

	readings := make(map[telemetry.Source][][]telemetry.Gauge)
	dead := make(map[*reader]bool)
	for _, r := range list {
		if gauges, ok := r.read(); ok {
			readings[r.source] = append(readings[r.source], gauges)
		} else {
			dead[r] = true
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = slices.DeleteFunc(s.list, func(r *reader) bool { return dead[r] })
	s.sweepAt = 2 * len(s.list)
	return readings
}

func (s *sources) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.list)
}
