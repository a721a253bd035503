package simulate

import (
	"encoding/xml"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFiguresBeginAtMeasureFrom(t *testing.T) {
	w := steady(Fault{Kind: Fail, For: 4 * second})
	w.MeasureFrom = 2 * second
	r := bare(t, w)
	assert.Equal(t, Figures{Requests: 800, Served: 600, Calls: 800, Goodput: 599.0 / 8, P50: 10 * ms, P99: 10 * ms, P999: 10 * ms}, r.Figures)
	assert.Equal(t, 1000, r.Select(Filter{}).Requests)
}

func TestRecoveryCountsFromTheEndOfTheFault(t *testing.T) {
	// Two seconds of work pile up, and drain at a second for each second.
	w := steady(Fault{Kind: Freeze, At: 2 * second, For: 2 * second})
	w.Server, w.AttemptTimeout = pool(2, 10*ms), 100*ms
	r := bare(t, w)
	assert.True(t, r.Recovered)
	assert.InDelta(t, 1.8, r.Recovery.Seconds(), 0.1)

	w.Server.Workers = 1
	assert.False(t, bare(t, w).Recovered)

	r = bare(t, steady(Fault{Kind: Fail, At: second, For: second}))
	assert.True(t, r.Recovered)
	assert.Zero(t, r.Recovery)
}

func TestRecoveryInOddWorlds(t *testing.T) {
	with := func(c Callers, faults ...Fault) World {
		w := steady(faults...)
		w.Callers = []Callers{c}
		return w
	}
	outage, batch := Fault{Kind: FailAtOnce, At: 2 * second, For: second}, Callers{Workers: 1, Items: 100}
	for name, c := range map[string]struct {
		world     World
		recovered bool
	}{
		"no fault":                 {steady(), true},
		"an outage without end":    {steady(Fault{Kind: Fail, At: second}), false},
		"one that outlasts it":     {steady(Fault{Kind: Fail, At: 9 * second, For: time.Hour}), false},
		"slower without end":       {steady(Fault{Kind: Slow, At: second, Factor: 2}), true},
		"noise from the start":     {steady(Fault{Kind: Fail, Share: 0.01}, outage), true},
		"a batch that ends first":  {with(batch, outage), true},
		"a batch that burns out":   {with(batch, Fault{Kind: FailAtOnce, At: 500 * ms, For: second}), false},
		"bursts that fail forever": {with(Callers{Rate: 100, Even: true, Burst: 200}, Fault{Kind: Fail, At: second, Share: 0.5}, outage), false},
	} {
		r := bare(t, c.world)
		assert.Equal(t, c.recovered, r.Recovered, name)
		assert.True(t, !c.recovered || r.Recovery == 0, "%s: %v", name, r.Recovery)
	}
}

func TestNothingToMeasureNeverPassesForSuccess(t *testing.T) {
	assert.Zero(t, bare(t, steady()).Select(Filter{Callers: "typo"}).ServedShare())
	_, err := measure(t, World{Duration: 10, Server: calls(ms), Callers: atRandom(100)}, "", Bare)
	assert.ErrorContains(t, err, "no request to measure in its Duration of 10ns")
}

func TestHarmIsTwoPoints(t *testing.T) {
	for served, harmed := range map[int]bool{1000: false, 881: false, 879: true} {
		r := Report{Result: Result{Figures: Figures{Requests: 1000, Served: served}}, Bare: Result{Figures: Figures{Requests: 1000, Served: 900}}}
		assert.Equal(t, harmed, r.Harmed(), served)
		assert.InDelta(t, float64(served-900)/1000, r.Gain(), 1e-9)
	}
}

func TestTable(t *testing.T) {
	r := Run(t, steady(Fault{Kind: Fail, At: second, For: 100 * ms}), trying(2, 200*ms))
	assert.Equal(t, `| Client    | Requests | Served | Rejected | Goodput/s | p50  | p99   | Calls/request | Recovery |
| ---       | ---      | ---    | ---      | ---       | ---  | ---   | ---           | ---      |
| pipeline  | 1000     | 100%   | 0        | 99.9      | 10ms | 220ms | 1.01          | 0s       |
| bare call | 1000     | 99%    | 0        | 98.9      | 10ms | 10ms  | 1             | 0s       |

Gain: +1.0 points. Extra load: +1.0%.
`, r.String())

	odd := table(Result{Name: "a|b\n\tc", Figures: Figures{Requests: 100_000, Served: 99_999, P50: 1234567 * time.Nanosecond}})
	assert.Contains(t, odd, `| a\|b c `)
	assert.Contains(t, odd, "| 99.99% ")
	assert.Contains(t, odd, "| 1.23ms ")
}

func TestChartIsWellFormedWhateverItIsGiven(t *testing.T) {
	const name = `<script>"a" & b`
	w := steady(Fault{Kind: Fail, At: second, For: second})
	w.Name = name
	dead := bare(t, steady(Fault{Kind: Refuse}))
	for want, svg := range map[int]string{0: Chart(), 3: Chart(Result{}), 6: Run(t, w, Bare).SVG(), 9: Chart(dead, dead, dead)} {
		lines, texts := readChart(t, svg)
		assert.Equal(t, want, lines)
		assert.NotRegexp(t, "NaN|Inf", svg)
		if want == 6 {
			assert.Subset(t, texts, []string{name, "pipeline", "bare call", "fail", "served 90%, 1 calls per request, recovery 0s"})
		}
	}
}

func TestChartCountsEachSecond(t *testing.T) {
	r := Measure(t, steady(Fault{Kind: FailAtOnce, At: 5 * second}), "", trying(3, 0))
	for step, want := range map[int][]float64{25: {100, 100, 100}, 75: {100, 300, 0}} {
		for i, l := range r.lines(10 * second) {
			assert.InDelta(t, want[i], l.perSecond[step], 1e-6, l.label)
		}
	}
}

// readChart returns the number of lines that an SVG picture draws, and its texts.
func readChart(t *testing.T, svg string) (lines int, texts []string) {
	t.Helper()
	for d := xml.NewDecoder(strings.NewReader(svg)); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return lines, texts
		}
		require.NoError(t, err)
		switch token := token.(type) {
		case xml.StartElement:
			if token.Name.Local == "polyline" {
				lines++
			}
		case xml.CharData:
			texts = append(texts, string(token))
		}
	}
}
