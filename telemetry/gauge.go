package telemetry

// Gauge is one reading of a strategy's state, such as its calls in flight.
type Gauge struct {
	// Name becomes the name of a metric, so take it from a small fixed set.
	Name string
	// State, if set, tells apart readings of one name, as "open" does for circuits.
	State string
	Value int64
	// Additive says that the readings of several pipelines add up, as counts do. The
	// built-in gauges need not set it. Give it the same value in each reading of a Name.
	Additive bool
	// Owner points to the state that was read, so that state which strategies share is
	// counted once. If a strategy leaves it nil, a [Watcher] gets the circuit or limiter
	// of a built-in strategy, or else the strategy itself if that is a pointer.
	Owner any
	// Endpoint, if set, is the endpoint of a pool that was read. Each one makes new series.
	Endpoint string
}

// Names of the gauges of the built-in strategies. Each count is a sum over the keys.
const (
	// GaugeCircuits is the number of circuits in each state.
	GaugeCircuits = "resilience.breaker.circuits"
	// GaugeLimit is the number of calls that may be in flight.
	GaugeLimit = "resilience.limiter.limit"
	// GaugeInFlight is the number of calls that have a permit.
	GaugeInFlight = "resilience.limiter.in_flight"
	// GaugeQueued is the number of calls that wait for a permit.
	GaugeQueued = "resilience.limiter.queued"
	// GaugeQueueDelay is how long the oldest of those calls has waited, in milliseconds.
	// It is the longest over the keys. Package otelpipeline exports it in seconds.
	GaugeQueueDelay = "resilience.limiter.queue_delay"
	// GaugeTokens is the tokens that a rate limiter with a cost has left. Below 0 it is a debt.
	GaugeTokens = "resilience.limiter.tokens"
	// GaugePaused is the number of a rate limiter's keys that are paused.
	GaugePaused = "resilience.limiter.paused"
	// GaugeCacheCalls is the number of calls that a cache has answered so far, in the states hit, miss,
	// shared and stale. Package otelpipeline counts the cache's events under this name, so that the
	// count outlasts the cache.
	GaugeCacheCalls = "resilience.cache.calls"
	// GaugeCacheSize is the number of values in a cache, or their weight.
	GaugeCacheSize = "resilience.cache.size"
	// GaugeCacheRefreshes is the number of calls that a cache is making in the background.
	GaugeCacheRefreshes = "resilience.cache.refreshes"
	// GaugeEndpoints is the number of a pool's endpoints in each state.
	GaugeEndpoints = "resilience.balancer.endpoints"
	// GaugeEndpointStatus is 1 for the state that an endpoint is in, and 0 for the others. A pool names
	// 32 endpoints, and gives the rest as the Endpoint "_OTHER".
	GaugeEndpointStatus = "resilience.balancer.endpoint.status"
	// GaugeEndpointCalls is the number of calls that have ended at an endpoint so far.
	GaugeEndpointCalls = "resilience.balancer.endpoint.calls"
	// GaugeEndpointFailures is the number of an endpoint's calls and streams that have failed so far.
	GaugeEndpointFailures = "resilience.balancer.endpoint.failures"
)

// Gauger is implemented by a strategy whose state is worth watching. Gauges may
// be called at any time, from any goroutine, and must be quick.
type Gauger interface{ Gauges() []Gauge }

// Watcher is implemented by a [Listener] that also reads gauges. When a pipeline
// is built, Watch is called once for each Source that has a [Gauger]. Unnamed
// strategies of one kind share a Source, and so do pipelines of one name, so combine
// the readings of one Name and State, counting each Owner once. Read does not keep the
// pipeline alive, and returns false once it has been collected.
type Watcher interface {
	Watch(source Source, read func() ([]Gauge, bool))
}
