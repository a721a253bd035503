package redislimiter

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// spares holds the turns of calls that were cancelled in the queue, for later
// calls of this process. Giving the token back to Redis instead would let a new
// call start together with one that is still queued.
type spares struct {
	mu    sync.Mutex
	turns map[string][]time.Time // by Redis key, earliest first; never empty
}

// put keeps a turn, if there is room.
func (s *spares) put(o *Options, key string, due, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	turns, known := s.turns[key]
	if maxKeys := max(o.MaxKeys, 1); !known && len(s.turns) >= maxKeys {
		maps.DeleteFunc(s.turns, func(_ string, turns []time.Time) bool { return len(since(turns, now)) == 0 })
		if len(s.turns) >= maxKeys {
			return
		}
	}
	if turns = since(turns, now); len(turns) >= o.MaxQueue {
		return
	}
	if s.turns == nil {
		s.turns = make(map[string][]time.Time)
	}
	i, _ := slices.BinarySearchFunc(turns, due, time.Time.Compare)
	s.turns[key] = slices.Insert(turns, i, due)
}

// take grants the next turn that has not passed, if it comes within longestWait.
func (s *spares) take(key string, now time.Time, longestWait time.Duration) (t turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	turns := since(s.turns[key], now)
	if len(turns) > 0 && turns[0].Sub(now) <= longestWait {
		t, turns = turn{granted: true, wait: turns[0].Sub(now)}, turns[1:]
	}
	if len(turns) == 0 {
		delete(s.turns, key)
	} else {
		s.turns[key] = turns
	}
	return t
}

func since(turns []time.Time, now time.Time) []time.Time {
	i, _ := slices.BinarySearchFunc(turns, now, time.Time.Compare)
	return turns[i:]
}
