package gauges

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/telemetry"
)

// Of returns the gauges of a strategy or a limiter, or nil if it has none.
func Of(v any) telemetry.Gauger {
	if g, ok := v.(telemetry.Gauger); ok {
		return g
	}
	if i, ok := v.(inspect.Inspector); ok && len(i.Inspect().Gauges) > 0 {
		return summed{i}
	}
	return nil
}

// summed makes gauges of an inspector's readings.
type summed struct{ inspect.Inspector }

func (s summed) GaugeOwner() any { return s.Inspector }

func (s summed) Gauges() (list []telemetry.Gauge) {
	d, sums := s.Inspect(), make(map[string]float64)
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

// Details returns what a strategy or a limiter tells of itself. One that has only gauges gets
// them as the readings of one state, of the given kind.
func Details(v any, kind string) inspect.Details {
	var d inspect.Details
	if i, ok := v.(inspect.Inspector); ok {
		d = i.Inspect()
	}
	if g, ok := v.(telemetry.Gauger); ok && d.States == nil {
		d.States = func(yield func(inspect.State) bool) {
			if readings := Readings(g.Gauges()); len(readings) > 0 {
				yield(inspect.State{Kind: kind, Readings: readings})
			}
		}
	}
	return d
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
