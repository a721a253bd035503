package otelpipeline

import "github.com/holdfast/holdfast/telemetry"

// ledger is the series of one source at one collection. A counter's series adds up what each owner
// has counted since the collection before, so it does not fall when one of its owners goes.
// It ends with the last of them, and so a ledger is no larger than the readings.
type ledger struct {
	values map[gaugeKey]int64
	counts map[countKey]int64
}

// countKey names what one owner counts. It has no endpoint, since a count moves to
// another series when its endpoint gets a name.
type countKey struct {
	owner       any
	name, state string
}

func newLedger() ledger {
	return ledger{values: make(map[gaugeKey]int64), counts: make(map[countKey]int64)}
}

// carry adds to the series of r what its owner has counted since last.
func (l ledger) carry(last ledger, r telemetry.Gauge) {
	series, count := keyOf(r), countKey{r.Owner, r.Name, r.State}
	if _, ok := l.values[series]; !ok {
		l.values[series] = last.values[series]
	}
	if _, ok := l.counts[count]; !ok {
		l.values[series] += max(r.Value-last.counts[count], 0)
		l.counts[count] = r.Value
	}
}
