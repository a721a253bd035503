package redislimiter

import "maps"

const (
	// maxTrips bounds the round trips under way to a shard. Each has a goroutine.
	maxTrips = 256
	// maxShards bounds the addresses that a limiter remembers.
	maxShards = 1024
)

// shard is what a limiter knows of one server. Each has its own room for round
// trips, so that one that hangs takes none from the others.
type shard struct {
	addr     string
	trips    chan struct{}
	liveness liveness
	// generation changes when the shard goes down or comes back, so that a stale
	// answer changes nothing. The lock of health guards it.
	generation uint64
}

// shardAt returns the shard at addr. Addresses come and go, so a full table drops
// those that are up and idle. If there are none, addr shares the empty address.
func (h *health) shardAt(addr string) *shard {
	if h.shards[addr] == nil && len(h.shards) >= maxShards {
		maps.DeleteFunc(h.shards, func(_ string, s *shard) bool { return h.down[s] == nil && len(s.trips) == 0 })
		if len(h.shards) >= maxShards {
			addr = ""
		}
	}
	if h.shards[addr] == nil {
		h.shards[addr] = &shard{addr: addr, trips: make(chan struct{}, maxTrips)}
	}
	return h.shards[addr]
}
