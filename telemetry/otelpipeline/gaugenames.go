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

// seconds is the unit of every duration. A gauge that has it is read in milliseconds.
const seconds = "s"

// gaugeName is a name, and how its readings are exported.
type gaugeName struct {
	name, unit, description string
	combine                 combination
}

var ownGauges = []gaugeName{
	{telemetry.GaugeCircuits, "{circuit}", "Circuits in each state.", total},
	{telemetry.GaugeLimit, "{call}", "Calls that may be in flight.", total},
	{telemetry.GaugeInFlight, "{call}", "Calls that hold a permit.", total},
	{telemetry.GaugeQueued, "{call}", "Calls that wait for a permit.", total},
	{telemetry.GaugeQueueDelay, seconds, "Time for which the oldest of the calls that wait for a permit has waited.", largest},
	{telemetry.GaugeTokens, "{token}", "Tokens that rate limiters with a cost have left. Below 0 they are in debt.", total},
	{telemetry.GaugePaused, "{key}", "Keys of rate limiters that are paused.", total},
	{telemetry.GaugeCacheSize, "{unit}", "Values in a cache, or their weight.", total},
	{telemetry.GaugeCacheRefreshes, "{call}", "Calls that a cache is making in the background.", total},
	{telemetry.GaugeEndpoints, "{endpoint}", "Endpoints in each state.", total},
	{telemetry.GaugeEndpointStatus, "{endpoint}", "1 for the state that an endpoint is in, and 0 for the others.", total},
	{telemetry.GaugeEndpointCalls, "{call}", "Calls that have ended at an endpoint.", running},
	{telemetry.GaugeEndpointFailures, "{call}", "Calls and streams that have failed at an endpoint.", running},
	// Its constant is in redislimiter, another module.
	{"resilience.limiter.redis.unavailable", "{limiter}", "Limiters that use their fallback because Redis is unavailable.", total},
}

// gaugeNames remembers the names in use. The zero value has Holdfast's own.
type gaugeNames struct {
	mu       sync.Mutex
	custom   []gaugeName // only grows
	overflow sync.Once
}

// admit reports whether any of the names is new and within the limit.
func (n *gaugeNames) admit(gauges []telemetry.Gauge) (added bool) {
	var refused error
	n.mu.Lock()
	for _, g := range gauges {
		same := func(known gaugeName) bool { return known.name == g.Name }
		// A cache's calls are counted from its events; see [cacheCalls].
		if g.Name == telemetry.GaugeCacheCalls || slices.ContainsFunc(ownGauges, same) || slices.ContainsFunc(n.custom, same) {
			continue
		}
		if len(n.custom) == maxGaugeNames {
			refused = fmt.Errorf("otelpipeline: gauge %q is dropped: the limit is %d names", g.Name, maxGaugeNames)
			continue
		}
		name := gaugeName{name: g.Name, combine: newest}
		if g.Additive {
			name.combine = total
		}
		n.custom, added = append(n.custom, name), true
	}
	n.mu.Unlock()
	if refused != nil {
		n.overflow.Do(func() { otel.Handle(refused) })
	}
	return added
}

// all lists the names. Each list begins with the one before.
func (n *gaugeNames) all() []gaugeName {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Concat(ownGauges, n.custom)
}
