package simulate

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"
)

// Each purpose has its own random sequence, so that extra draws for one do not change the others.
const (
	drawArrivals = iota
	drawClient
	drawJitter
	drawCall
	drawSticky
	drawWorld
	drawEndpoint
	drawTokens
	drawOthers
	drawStream
)

// rand returns a generator that depends only on the world's seed and the arguments.
func (w *World) rand(purpose, a, b int) *rand.Rand {
	// Neighbouring seeds would give related numbers, so each is scrambled first.
	scramble := func(n uint64) uint64 { return rand.NewPCG(n, ^n).Uint64() }
	return rand.New(rand.NewPCG(scramble(scramble(w.Seed)+uint64(a)), scramble(uint64(b)<<8|uint64(purpose))))
}

// sticksTo reports whether a request is among those that the Sticky fault with this index hits.
func (w *World) sticksTo(fault, request int) bool {
	return w.rand(drawSticky, request, fault).Float64() < w.Faults[fault].Share
}

// rates yields the times in which the Rate of c is steady, each with that rate.
func (w *World) rates(c Callers) iter.Seq2[span, float64] {
	surges, end := w.surges(c), min(c.span().end(), w.Duration)
	return func(yield func(span, float64) bool) {
		for from := c.At; from < end && c.Rate > 0; from = surges.nextChange(from) {
			if !yield(span{from, min(surges.nextChange(from), end) - from}, c.Rate*surges.factor(Surge, from)) {
				return
			}
		}
	}
}

// arrivals returns the time of each request of a group that has a Rate.
func (w *World) arrivals(group int) (times []time.Duration) {
	c, dice := w.Callers[group], w.rand(drawArrivals, group, 0)
	burst := max(c.Burst, 1)
	gap := func() float64 {
		if c.Even {
			return 1
		}
		return dice.ExpFloat64()
	}
	// Due is the time until the next burst, in mean gaps, so that it carries over when the rate changes.
	due := 0.0
	if !c.Even {
		due = gap()
	}
	for steady, rate := range w.rates(c) {
		to, each := float64(steady.end()), float64(time.Second)*float64(burst)/rate
		at := float64(steady.at) + due*each
		for ; math.Round(at) < to; at += gap() * each {
			for range burst {
				times = append(times, time.Duration(math.Round(at)))
			}
		}
		due = max(at-to, 0) / each
	}
	return times
}

// draw returns the work of one call, in nanoseconds.
func (l Latency) draw(dice *rand.Rand) float64 {
	work := float64(l.Mean)
	switch l.Shape {
	case Uniform:
		work *= 1 + l.Spread*(2*dice.Float64()-1)
	case Exponential:
		work *= dice.ExpFloat64()
	case LogNormal:
		work *= math.Exp(l.Spread*dice.NormFloat64() - l.Spread*l.Spread/2)
	}
	if dice.Float64() < l.SlowShare {
		work *= l.SlowFactor
	}
	return work
}
