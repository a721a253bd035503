package redislimiter

import (
	"context"
	"maps"
	"time"
)

const (
	// maxTrips bounds the round trips under way to a shard. Each has a goroutine.
	maxTrips = 256
	// maxRefunds bounds the refunds of cancelled calls that wait for room on a shard.
	maxRefunds = 1024
	// maxShards bounds the addresses that a limiter remembers.
	maxShards = 1024
)

// shard is what a limiter knows of one server. Each has its own room for round
// trips, so that one that hangs takes none from the others.
type shard struct {
	addr     string
	trips    chan struct{}
	refunds  chan func() // wait for the goroutine of a round trip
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
		h.shards[addr] = &shard{addr: addr, trips: make(chan struct{}, maxTrips), refunds: make(chan func(), maxRefunds)}
	}
	return h.shards[addr]
}

// tryEnter takes room for a round trip, if there is any.
func (s *shard) tryEnter() bool {
	select {
	case s.trips <- struct{}{}:
		return true
	default:
		return false
	}
}

// enter waits for room for a round trip. In a backlog it gives up after shedAfter,
// or else every call would be sent with too little time left to be answered.
func (s *shard) enter(ctx, limited context.Context, shedAfter time.Duration, backlogged func() bool) error {
	if s.tryEnter() {
		return nil
	}
	shed := time.NewTimer(shedAfter)
	defer shed.Stop()
	for {
		select {
		case s.trips <- struct{}{}:
			return nil
		case <-shed.C:
			if backlogged() {
				return errBacklog
			}
		case <-limited.Done():
			return limited.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// leave gives up the room of a round trip, after using it for the refunds that wait.
func (s *shard) leave() {
	defer func() {
		<-s.trips
		s.startRefunds() // A refund may have arrived meanwhile, and found no room.
	}()
	for {
		select {
		case refund := <-s.refunds:
			refund()
		default:
			return
		}
	}
}

// queueRefund has the goroutine of a round trip run refund, unless too many wait. It never blocks.
func (s *shard) queueRefund(refund func()) {
	select {
	case s.refunds <- refund:
		s.startRefunds()
	default:
	}
}

func (s *shard) startRefunds() {
	if len(s.refunds) > 0 && s.tryEnter() {
		go s.leave()
	}
}
