package gauges

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

// borrower is a strategy or limiter whose gauges tell of state that others may share.
type borrower interface{ GaugeOwner() any }

// appendReadings appends the readings of g, each with its owner if it has one. Those of
// an owner that another strategy has already given are left out.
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
