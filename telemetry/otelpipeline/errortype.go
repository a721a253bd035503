package otelpipeline

import (
	"sync"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/telemetry/internal/label"
)

// maxErrorTypes is the most values of error.type in a listener's metrics,
// besides Holdfast's own and the statuses of HTTP and gRPC. Go types are few, but
// an ErrorType method can return anything.
const maxErrorTypes = 128

// errorTypes remembers the values in use. The zero value is empty.
type errorTypes struct {
	known sync.Map // of string to struct{}

	mu   sync.Mutex // serializes writers
	size int
}

// of returns err's type, or semconv's _OTHER for a new type past the limit.
func (t *errorTypes) of(err error) string {
	name := label.TypeOf(err)
	if label.IsOwn(name) || label.IsStatus(name) {
		return name
	}
	if _, ok := t.known.Load(name); ok {
		return name
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, ok := t.known.Load(name); !ok {
		if t.size == maxErrorTypes {
			return semconv.ErrorTypeOther.Value.AsString()
		}
		t.known.Store(name, struct{}{})
		t.size++
	}
	return name
}
