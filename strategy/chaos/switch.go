package chaos

import "sync/atomic"

// Switch turns chaos on and off while pipelines run. Strategies of any result
// type can share one. The zero value is off. It is safe for concurrent use, and
// must not be copied.
type Switch struct{ on atomic.Bool }

// Set turns the switch on or off. An injection that has begun runs to its end.
func (s *Switch) Set(on bool) { s.on.Store(on) }
