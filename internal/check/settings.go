package check

import "sync/atomic"

// Settings stores options that can be replaced while in use. The zero value has O's zero value.
type Settings[O interface{ Validate() error }] struct {
	current atomic.Pointer[checked[O]]
}

type checked[O any] struct {
	options O
	err     error
}

// Init stores opts even if they are invalid, so that Load can say why.
func (s *Settings[O]) Init(opts O) { s.current.Store(&checked[O]{opts, opts.Validate()}) }

// Replace stores opts only if they are valid.
func (s *Settings[O]) Replace(opts O) error {
	err := opts.Validate()
	if err == nil {
		s.current.Store(&checked[O]{options: opts})
	}
	return err
}

// Load returns the options, which must not be changed, and their problems.
func (s *Settings[O]) Load() (*O, error) {
	if c := s.current.Load(); c != nil {
		return &c.options, c.err
	}
	zero := new(O)
	return zero, (*zero).Validate()
}
