package gauges

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

// borrower is a strategy or limiter whose gauges describe state that may be shared.
type borrower interface{ GaugeOwner() any }

// appendReadings appends g's readings and sets their owners. It skips repeats, so shared state counts once.
func appendReadings(readings []telemetry.Gauge, g telemetry.Gauger) []telemetry.Gauge {
	earlier, fallback := readings, ownerOf(g)
	for _, r := range g.Gauges() {
		r.Owner = cmp.Or(pointer(r.Owner), fallback)
		repeats := func(e telemetry.Gauge) bool { return e.Owner == r.Owner && e.Name == r.Name && e.State == r.State }
		if r.Owner == nil || !slices.ContainsFunc(earlier, repeats) {
			readings = append(readings, r)
		}
	}
	return readings
}

func ownerOf(v any) any {
	if b, ok := v.(borrower); ok {
		return ownerOf(b.GaugeOwner())
	}
	return pointer(v)
}

// pointer returns v if it is a pointer, or else nil. Other values have no identity, and
// comparing them may panic.
func pointer(v any) any {
	if reflect.ValueOf(v).Kind() != reflect.Pointer {
		return nil
	}
	return v
}
