package resilientgrpc_test

import (
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/telemetry"
)

// errorTypes collects the values of error.type that telemetry reports.
type errorTypes struct {
	mu   sync.Mutex
	seen map[string]bool
}

func (e *errorTypes) listeners() []telemetry.Listener {
	e.seen = make(map[string]bool)
	collect := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "error.type" {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.seen[a.Value.String()] = true
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: collect}))
	return []telemetry.Listener{telemetry.NewSlogListener(logger)}
}

func (e *errorTypes) distinct() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Sorted(maps.Keys(e.seen))
}
