package cache

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"

	"github.com/holdfast/holdfast/outcome"
)

// ErrNotShareable is matched when a result can be read only once, so that callers cannot share it. That
// is an [io.Closer], an [io.Reader], a channel, a struct with a closer or a reader among its exported
// fields as an http.Response has, or a result that keeps a permit.
var ErrNotShareable = errors.New("can be read only once: cache the decoded value instead")

var closerType, readerType = reflect.TypeFor[io.Closer](), reflect.TypeFor[io.Reader]()

// maxFieldDepth bounds the search in a struct. It reaches the body of a response within a result.
const maxFieldDepth = 2

// shareableTypes caches checkShareable. A program's types are finite, so it needs no bound.
type shareableTypes struct{ errs sync.Map }

func (s *shareableTypes) check(t reflect.Type) error {
	verdict, known := s.errs.Load(t)
	if !known {
		verdict = checkShareable(t)
		s.errs.Store(t, verdict)
	}
	err, _ := verdict.(error)
	return err
}

// checkShareable accepts a nil type, which is that of a nil result.
func checkShareable(t reflect.Type) error {
	if t != nil && (t.Kind() == reflect.Chan || isReadOnce(t, maxFieldDepth)) {
		return notShareable(t)
	}
	return nil
}

// notShareable returns the error as a caller's fault, so that retries and breakers ignore it.
func notShareable(t reflect.Type) error {
	return outcome.Mark(fmt.Errorf("cache: a result of type %v %w", t, ErrNotShareable), outcome.KindCallerFault)
}

// isReadOnce reports whether t is a closer or a reader, or has one among its exported fields, to that depth.
func isReadOnce(t reflect.Type, depth int) bool {
	if t.Implements(closerType) || t.Implements(readerType) {
		return true
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || depth == 0 {
		return false
	}
	for f := range t.Fields() {
		if f.IsExported() && isReadOnce(f.Type, depth-1) {
			return true
		}
	}
	return false
}
