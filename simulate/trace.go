package simulate

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

// Arrival is one request of a recorded trace.
type Arrival struct {
	// At is when it arrives.
	At time.Duration
	// Duration, unless 0, is how long each of its calls takes when it does not have to wait.
	Duration time.Duration
	// Route, unless empty, takes the place of the Route of its [Callers].
	Route string
}

// maxTraceBytes allows a few hundred for each of the most requests that a world may have.
const maxTraceBytes = 1 << 29

// ReadTrace reads arrivals from CSV, for the Trace of [Callers]. The first line names the columns, in any case:
//
//   - "time" or "timestamp" is a number of seconds, or a date and time as in RFC 3339. That may have a
//     space for its T, and is in UTC if it has no zone;
//   - "duration", which may be absent or empty, is a number of seconds or a text such as "250ms";
//   - "route", likewise, is the Name of a [Route].
//
// Other columns and empty rows are ignored. The arrivals are put in order, and their times count from the first. A trace
// has at most 2,000,000 of them within 24 hours, in 512 MiB.
func ReadTrace(r io.Reader) ([]Arrival, error) {
	if check.IsNil(r) {
		return nil, errors.New("simulate: the reader of the trace is nil")
	}
	limited := &io.LimitedReader{R: r, N: maxTraceBytes + 1}
	trace, err := readTrace(bufio.NewReader(limited))
	if limited.N == 0 {
		err = errors.New("it is larger than 512 MiB")
	}
	if err != nil {
		return nil, fmt.Errorf("simulate: invalid trace: %w", err)
	}
	return trace, nil
}

// byteOrderMark is what spreadsheets begin a file with.
const byteOrderMark = "\ufeff"

func readTrace(r *bufio.Reader) (trace []Arrival, _ error) {
	if start, _ := r.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = r.Discard(len(byteOrderMark)) // Those bytes are in the buffer.
	}
	start, _ := r.Peek(r.Size()) // Reading the rows reports any error.
	if first, _, _ := strings.Cut(string(start), "\n"); strings.Contains(first, ";") && !strings.Contains(first, ",") {
		return nil, errors.New("its columns are separated by semicolons: must be by commas, with a point in decimals")
	}
	rows := csv.NewReader(r)
	header, err := readRow(rows)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	at, duration, route := findColumn(header, "time", "timestamp"), findColumn(header, "duration"), findColumn(header, "route")
	if at < 0 {
		return nil, errors.New(`its first line must name a column "time" or "timestamp"`)
	}
	var origin time.Time
	var earliest, latest time.Duration // from the origin
	for {
		row, err := readRow(rows)
		if errors.Is(err, io.EOF) {
			return fromTheFirst(trace)
		}
		if err != nil {
			return nil, err
		}
		line, _ := rows.FieldPos(0)
		when, ok := parseTime(at.of(row))
		if !ok && isTooManySeconds(at.of(row)) {
			return nil, fmt.Errorf("line %d: the time is %.40q: too large for seconds, so if it is in milliseconds, divide it by 1000", line, at.of(row))
		}
		if !ok {
			return nil, fmt.Errorf("line %d: the time is %.40q: must be a number of seconds, or as in 2006-01-02T15:04:05Z", line, at.of(row))
		}
		took, ok := parseSeconds(cmp.Or(duration.of(row), "0"))
		if !ok || took < 0 || took > check.MaxDuration {
			return nil, fmt.Errorf("line %d: the duration is %.40q: must be from 0 to 24h, as in 0.25 or 250ms", line, duration.of(row))
		}
		if len(trace) == 0 {
			origin = when
		}
		since := when.Sub(origin)
		earliest, latest = min(earliest, since), max(latest, since)
		if latest >= earliest+check.MaxDuration || len(trace) == maxRequests {
			return nil, fmt.Errorf("line %d: must have at most %d arrivals, within 24h", line, maxRequests)
		}
		trace = append(trace, Arrival{At: since, Duration: took, Route: strings.Clone(route.of(row))})
	}
}

// readRow returns the next row that has a value. Spreadsheets write a row of commas for an empty one.
func readRow(rows *csv.Reader) ([]string, error) {
	for {
		width := rows.FieldsPerRecord
		row, err := rows.Read()
		if err != nil && !errors.Is(err, csv.ErrFieldCount) || strings.TrimSpace(strings.Join(row, "")) != "" {
			return row, err
		}
		rows.FieldsPerRecord = width // An empty row does not say how many columns there are.
	}
}

// fromTheFirst sorts a trace, and moves its start to 0.
func fromTheFirst(trace []Arrival) ([]Arrival, error) {
	if len(trace) == 0 {
		return nil, errors.New("it has no arrivals")
	}
	slices.SortStableFunc(trace, func(a, b Arrival) int { return cmp.Compare(a.At, b.At) })
	first := trace[0].At
	for i := range trace {
		trace[i].At -= first
	}
	return trace, nil
}

// A column is an index in a row, or -1 if the trace has no such column.
type column int

func findColumn(header []string, names ...string) column {
	return column(slices.IndexFunc(header, func(name string) bool {
		return slices.Contains(names, strings.ToLower(strings.TrimSpace(name)))
	}))
}

func (c column) of(row []string) string {
	if c < 0 {
		return ""
	}
	return strings.TrimSpace(row[c])
}

func parseTime(text string) (time.Time, bool) {
	if d, ok := parseSeconds(text); ok {
		return time.Unix(0, int64(d)), true
	}
	text = strings.Replace(text, " ", "T", 1)
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = time.Parse(time.RFC3339, text+"Z")
	}
	return t, err == nil
}

// parseSeconds reads a duration whose unit, if it has none, is seconds.
func parseSeconds(text string) (time.Duration, bool) {
	if strings.TrimLeft(text, "+-.0123456789") == "" {
		text += "s" // A float64 would lose the nanoseconds of a Unix time.
	} else if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		text = strconv.FormatFloat(seconds, 'f', -1, 64) + "s"
	}
	d, err := time.ParseDuration(text)
	return d, err == nil
}

// isTooManySeconds reports whether text is a finite number that no [time.Duration] can have as its seconds.
func isTooManySeconds(text string) bool {
	seconds, err := strconv.ParseFloat(text, 64)
	return err == nil && !math.IsInf(seconds, 0) && seconds > time.Duration(math.MaxInt64).Seconds()
}

// scaleTrace stretches the times of a trace, and repeats or leaves out arrivals to make size times as many.
func scaleTrace(trace []Arrival, size float64, stretch func(...*time.Duration)) (scaled []Arrival) {
	for i, a := range trace {
		stretch(&a.At, &a.Duration)
		// One arrival too many is enough for Validate to refuse the world.
		for float64(len(scaled))+0.5 < float64(i+1)*size && len(scaled) <= maxRequests {
			scaled = append(scaled, a)
		}
	}
	return scaled
}
