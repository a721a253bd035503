package otelpipeline

import (
	"slices"

	gaugeset "github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/telemetry"
)

// combination is how the readings of one series become one value.
type combination int

const (
	newest  combination = iota // the sum of those of the newest pipeline that has any
	total                      // the sum of all
	largest                    // the largest of all
	running                    // the sum of all that their owners have ever counted; see [ledger]
)

// gaugeKey names one series of a source.
type gaugeKey struct{ name, state, endpoint string }

func keyOf(r telemetry.Gauge) gaugeKey { return gaugeKey{r.Name, r.State, r.Endpoint} }

// combine returns the value of each series of the known instruments. It takes the
// readings of each pipeline of one source, oldest first, and what it returned for that source last time.
func combine(pipelines [][]telemetry.Gauge, known instruments, last ledger) ledger {
	type state struct {
		gaugeKey
		owner any
	}
	next := newLedger()
	// These record which pipeline supplies each name, and each piece of shared state.
	nameFrom, stateFrom := make(map[string]int), make(map[state]int)
	for i, readings := range slices.Backward(pipelines) {
		for _, r := range readings {
			in, ok := known[r.Name]
			key := keyOf(r)
			switch {
			case !ok:
			case in.combine == newest && !claim(nameFrom, r.Name, i):
			case gaugeset.HasOwner(r) && !claim(stateFrom, state{key, r.Owner}, i):
			case in.combine == largest:
				next.values[key] = max(next.values[key], r.Value)
			case in.combine == running && gaugeset.HasOwner(r):
				next.carry(last, r)
			default:
				next.values[key] += r.Value
			}
		}
	}
	return next
}

// claim gives key to the first pipeline that asks, and reports whether that is this one.
func claim[K comparable](claims map[K]int, key K, pipeline int) bool {
	if _, ok := claims[key]; !ok {
		claims[key] = pipeline
	}
	return claims[key] == pipeline
}
