package simulate

import (
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadTrace(t *testing.T) {
	for text, want := range map[string][]Arrival{
		",\ntime,duration,route\r\n0,,\r\n , \r\n1,,\r\n,,\r\n":    {{}, {At: second}},
		"time,duration\n1.77236E+09,2.5e-2\n1772360000.000000001,": {{Duration: 25 * ms}, {At: 1}},
		"time\n0\n1.5":                                 {{}, {At: 1500 * ms}},
		"time\n1700000002.25\n1700000000\n":            {{}, {At: 2250 * ms}},
		"\ufeff\"Time\", Duration\r\n2, 0.25\r\n":      {{Duration: 250 * ms}},
		"id,route,duration,time\n7,b,,3\n8,a,20ms,1\n": {{Duration: 20 * ms, Route: "a"}, {At: 2 * second, Route: "b"}},
		"TIMESTAMP\n2023-11-16 18:17:03.9799600\n2023-11-16T20:17:04.97996+02:00\n2023-11-16T18:17:05.97996Z": {{}, {At: second}, {At: 2 * second}},
	} {
		trace, err := ReadTrace(strings.NewReader(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, trace, text)
	}
}

func TestABadTraceIsRefusedByLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                              `must name a column "time"`,
		"1\n2\n":                        `must name a column "time"`,
		"time\n":                        "it has no arrivals",
		"time\n1\n\nsoon\n":             `line 4: the time is "soon"`,
		"time,route\n,a\n":              `line 2: the time is ""`,
		"time\nNaN\n":                   `line 2: the time is "NaN"`,
		"time\n1700000000000\n":         `line 2: the time is "1700000000000": too large for seconds, so if it is in milliseconds`,
		"time\n1.7E+12\n":               "if it is in milliseconds",
		"time\nInf\n":                   `line 2: the time is "Inf": must be`,
		"time;duration\r\n0,5;0,1\r\n":  "separated by semicolons",
		"\"time\";\"route\"\n1;a\n":     "separated by semicolons",
		"time\n0\n86400\n":              "line 3: must have at most 2000000 arrivals, within 24h",
		"time\n0\n-50000\n50000\n":      "line 4: must have at most 2000000 arrivals, within 24h",
		"time\n0\n0001-01-01T00:00:00Z": "line 3: must have at most 2000000 arrivals, within 24h",
		"time,duration\n1,-2\n":         `line 2: the duration is "-2"`,
		"time,duration\n1,25h\n":        `line 2: the duration is "25h"`,
		"time,duration\n1\n":            "line 2: wrong number of fields",
		"time\n\"1\n":                   "line 2",
	} {
		_, err := ReadTrace(strings.NewReader(text))
		require.ErrorContains(t, err, want, text)
	}
	_, err := ReadTrace(strings.NewReader("time\n" + strings.Repeat("x", 10_000)))
	require.Error(t, err)
	assert.Less(t, len(err.Error()), 200)

	_, err = ReadTrace(iotest.ErrReader(io.ErrClosedPipe))
	require.ErrorIs(t, err, io.ErrClosedPipe)
	_, err = ReadTrace((*os.File)(nil))
	assert.ErrorContains(t, err, "the reader of the trace is nil")
}

func traced() World {
	return World{
		Duration: 4 * second, Routes: []Route{{Name: "a", Latency: Latency{Mean: 10 * ms}}, {Name: "b", Latency: Latency{Mean: 20 * ms}}},
		Callers: []Callers{{Route: "a", Trace: []Arrival{{}, {At: second, Route: "b"}, {At: 2 * second, Duration: 300 * ms}, {At: 3 * second}}}},
		Faults:  []Fault{{Kind: Slow, At: 3 * second, Factor: 5}},
	}
}

func TestATraceIsReplayed(t *testing.T) {
	r := bare(t, traced())
	for i, want := range []time.Duration{10 * ms, 20 * ms, 300 * ms, 50 * ms} {
		at := time.Duration(i) * second
		assert.Equal(t, want, r.Select(Filter{From: at, To: at + 1}).P50)
	}
	a, b := byRoute(r)
	assert.Equal(t, []int{3, 1}, []int{a.Served, b.Served})
	assert.Contains(t, r.World.String(), "Trace: 4 arrivals")
}

func TestATraceIsScaled(t *testing.T) {
	w := traced()
	assert.Equal(t, 12, bare(t, w.Scaled(3, 10*ms)).Requests)
	assert.Equal(t, []Arrival{{At: 2 * second, Route: "b"}, {At: 6 * second}}, w.Scaled(0.25, 20*ms).Callers[0].Trace)
	assert.Equal(t, traced(), w)
	assert.ErrorContains(t, w.Scaled(1e12, 10*ms).Validate(), "the limit is 2000000")
}
