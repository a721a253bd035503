package resilienthttp

import (
	"sync"
	"time"
)

// slowestAnswer tells a client that tired of waiting from one that ended a stream or a long
// poll. Before an overload makes clients leave, it makes answers nearly as slow as they can bear.
type slowestAnswer struct {
	mu   sync.Mutex
	took time.Duration
	at   time.Time
}

// add takes a request that was answered. The slowest is kept for ten times as long as it took.
func (s *slowestAnswer) add(began time.Time, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if took >= s.took || began.Sub(s.at) > 10*s.took {
		s.took, s.at = took, began
	}
}

// explains reports whether answers have been slow enough to explain a client that left after took.
func (s *slowestAnswer) explains(took time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return took < 8*s.took
}
