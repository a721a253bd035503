package gauges

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/telemetry"
)

// Details returns what a strategy or a limiter tells of itself, with its gauges in Measure however it
// gave them. One that has only gauges gets them as the readings of one state, of the given kind.
func Details(v any, kind string) inspect.Details {
	var d inspect.Details
	inspector, ok := v.(inspect.Inspector)
	if ok {
		d = inspector.Inspect()
	}
	switch g, ok := v.(telemetry.Gauger); {
	case d.Measure != nil:
	case ok:
		d.Measure = g.Gauges
	case len(d.Gauges) > 0:
		d.Measure = func() []telemetry.Gauge { return sums(inspector.Inspect()) }
	default:
		return d
	}
	d.Measure = OwnedBy(v, d.Measure)
	if d.States == nil {
		d.States = func(yield func(inspect.State) bool) {
			if readings := Readings(d.Measure()); len(readings) > 0 {
				yield(inspect.State{Kind: kind, Readings: readings})
			}
		}
	}
	return d
}

// OwnedBy returns measure with owner in each gauge that names none, so that shared state counts once.
func OwnedBy(owner any, measure func() []telemetry.Gauge) func() []telemetry.Gauge {
	return func() []telemetry.Gauge {
		list := slices.Clone(measure())
		for i := range list {
			list[i].Owner = cmp.Or(pointer(list[i].Owner), pointer(owner))
		}
		return list
	}
}

// pointer returns v if it is a pointer, or else nil. Other values have no identity, and
// comparing them may panic.
func pointer(v any) any {
	if reflect.ValueOf(v).Kind() != reflect.Pointer {
		return nil
	}
	return v
}

// Func makes a [telemetry.Gauger] of a function.
type Func func() []telemetry.Gauge

// Gauges calls f.
func (f Func) Gauges() []telemetry.Gauge { return f() }

// sums returns the gauges that d.Gauges names, summed over the states.
func sums(d inspect.Details) (list []telemetry.Gauge) {
	sums := make(map[string]float64)
	if d.States != nil {
		for state := range d.States {
			for _, r := range state.Readings {
				sums[d.Gauges[r.Name]] += r.Value
			}
		}
	}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(d.Gauges))) {
		list = append(list, telemetry.Gauge{Name: name, Value: Round(sums[name]), Additive: true})
	}
	return list
}

// Round returns x as the value of a gauge, whatever its size.
func Round(x float64) int64 {
	const most = 1 << 62
	return int64(math.Round(min(max(x, -most), most)))
}

// Readings names each gauge by the last part of its name, and by its state if it has one.
func Readings(list []telemetry.Gauge) (readings []inspect.Reading) {
	for _, g := range list {
		name := g.Name[strings.LastIndexByte(g.Name, '.')+1:]
		if g.State != "" {
			name += "_" + g.State
		}
		readings = append(readings, inspect.Reading{Name: name, Value: float64(g.Value)})
	}
	return readings
}
