package otelpipeline

import (
	"fmt"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/telemetry"
)

// maxGaugeNames is the most names of gauges that a listener exports, besides
// Holdfast's own. An instrument can never be removed.
const maxGaugeNames = 64

// ownGauge gives the unit and description of a built-in gauge, or else nothing.
func ownGauge(name string) (unit, description string) {
	switch name {
	case telemetry.GaugeCircuits:
		return "{circuit}", "Circuits in each state."
	case telemetry.GaugeLimit:
		return "{call}", "Calls that may be in flight."
	case telemetry.GaugeInFlight:
		return "{call}", "Calls that hold a permit."
	case telemetry.GaugeQueued:
		return "{call}", "Calls that wait for a permit."
	case telemetry.GaugeQueueDelay:
		return "ms", "Time for which the oldest of the calls that wait for a permit has waited."
	case "resilience.limiter.redis.unavailable": // its constant is in redislimiter, another module
		return "{limiter}", "Limiters that use their fallback because Redis is unavailable."
	}
	return "", ""
}

// gaugeNames remembers the names in use. The zero value is empty.
type gaugeNames struct {
	mu       sync.Mutex
	list     []string // only grows
	custom   int
	overflow sync.Once
}

// admit reports whether any of the names is new and within the limit.
func (n *gaugeNames) admit(gauges []telemetry.Gauge) (added bool) {
	var refused error
	n.mu.Lock()
	for _, g := range gauges {
		if slices.Contains(n.list, g.Name) {
			continue
		}
		if unit, _ := ownGauge(g.Name); unit == "" {
			if n.custom == maxGaugeNames {
				refused = fmt.Errorf("otelpipeline: gauge %q is dropped: the limit is %d names", g.Name, maxGaugeNames)
				continue
			}
			n.custom++
		}
		n.list, added = append(n.list, g.Name), true
	}
	n.mu.Unlock()
	if refused != nil {
		n.overflow.Do(func() { otel.Handle(refused) })
	}
	return added
}

func (n *gaugeNames) all() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.list
}
