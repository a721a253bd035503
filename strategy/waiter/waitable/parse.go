package waitable

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/strategy/waiter"
)

const (
	maxWaiterBytes = 1 << 20
	maxAcceptors   = 256
)

// Definition is a checked Smithy waiter, with its paths compiled. It may be
// copied, and serves any number of waits at once.
type Definition struct {
	// Name names the waiter in errors and events. [Parse] leaves it empty.
	Name string
	// Operation is the shape ID of the operation to poll. [Parse] leaves it empty.
	Operation string

	acceptors          acceptors
	minDelay, maxDelay time.Duration
}

// Parse reads one Smithy waiter structure from JSON, and ignores unknown keys.
// Its error names each bad acceptor, counting from 0, and the cause.
//
// A waiter may have 1 MiB and 256 acceptors, and a path 4,096 bytes.
// The widths of a path's multi-selects and of its literals that are not arguments
// of contains, with 2 for each to_string or join, may multiply to at most 4,096.
//
// Parse takes one waiter, not the trait's map of names to waiters. It refuses a
// waiter with no success acceptor, an unknown state or comparator, a path that does
// not compile or that misuses a function, a message outside a failure acceptor, and
// delays that are below 1 or out of order.
func Parse(data []byte) (Definition, error) { return parse(data, Definition{}) }

// parse fills in def, which has only its name and operation.
func parse(data []byte, def Definition) (Definition, error) {
	if len(data) > maxWaiterBytes {
		return Definition{}, def.wrap(fmt.Errorf("the definition is %d bytes: must be at most %d", len(data), maxWaiterBytes))
	}
	defaults := waiter.Defaults[any]()
	w := struct {
		Acceptors     []json.RawMessage `json:"acceptors"`
		MinDelay      int32             `json:"minDelay"`
		MaxDelay      int32             `json:"maxDelay"`
		Documentation string            `json:"documentation"` // These three are only checked for their types.
		Deprecated    bool              `json:"deprecated"`
		Tags          []string          `json:"tags"`
	}{MinDelay: int32(defaults.MinDelay.Seconds()), MaxDelay: int32(defaults.MaxDelay.Seconds())}
	if err := decode(data, &w); err != nil {
		return Definition{}, def.wrap(err)
	}
	var problems []error
	def.acceptors, problems = parseAcceptors(w.Acceptors)
	if w.MinDelay < 1 {
		problems = append(problems, fmt.Errorf("minDelay is %d: must be at least 1", w.MinDelay))
	}
	if w.MaxDelay < w.MinDelay {
		problems = append(problems, fmt.Errorf("maxDelay is %d: must be at least minDelay, %d", w.MaxDelay, w.MinDelay))
	}
	if len(problems) > 0 {
		for i, p := range problems {
			problems[i] = def.wrap(p)
		}
		return Definition{}, errors.Join(problems...)
	}
	def.minDelay, def.maxDelay = time.Duration(w.MinDelay)*time.Second, time.Duration(w.MaxDelay)*time.Second
	return def, nil
}

func (d Definition) wrap(err error) error {
	if d.Name == "" {
		return fmt.Errorf("waitable: %w", err)
	}
	return fmt.Errorf("waitable: waiter %.200q: %w", d.Name, err)
}

func parseAcceptors(raw []json.RawMessage) (list acceptors, problems []error) {
	if len(raw) > maxAcceptors {
		return nil, []error{fmt.Errorf("acceptors has %d entries: must have at most %d", len(raw), maxAcceptors)}
	}
	for i, data := range raw {
		a, err := parseAcceptor(data)
		if err != nil {
			problems = append(problems, fmt.Errorf("acceptors[%d]: %w", i, err))
		}
		list = append(list, a)
	}
	// An acceptor with no valid state may have been meant as the success.
	if !slices.ContainsFunc(list, func(a acceptor) bool { return a.state == waiter.Success || a.state == 0 }) {
		problems = append(problems, errors.New(`acceptors has no success acceptor: add one with the state "success"`))
	}
	return list, problems
}

func parseAcceptor(data []byte) (a acceptor, err error) {
	var raw struct {
		State   string      `json:"state"`
		Matcher matcherJSON `json:"matcher"`
		Message *string     `json:"message"`
	}
	if err := decode(data, &raw); err != nil {
		return a, err
	}
	for _, state := range []waiter.State{waiter.Success, waiter.Failure, waiter.Retry} {
		if raw.State == state.String() {
			a.state = state
		}
	}
	if a.state == 0 {
		return a, fmt.Errorf("state is %.64q: must be success, failure or retry", raw.State)
	}
	a.matcher, err = raw.Matcher.parse()
	if err != nil || raw.Message == nil {
		return a, err
	}
	if a.state != waiter.Failure {
		return a, fmt.Errorf("message is set on a %v acceptor: only a failure acceptor may have one", a.state)
	}
	a.message, err = compile(*raw.Message)
	if err != nil {
		return a, fmt.Errorf("message %w", err)
	}
	return a, nil
}

type matcherJSON struct {
	Output      *pathJSON `json:"output"`
	InputOutput *pathJSON `json:"inputOutput"`
	Success     *bool     `json:"success"`
	ErrorType   *string   `json:"errorType"`
}

func (raw matcherJSON) parse() (m matcher, err error) {
	var set []string
	if raw.Output != nil {
		set = append(set, "output")
		m, err = raw.Output.parse(false)
	}
	if raw.InputOutput != nil {
		set = append(set, "inputOutput")
		m, err = raw.InputOutput.parse(true)
	}
	if raw.Success != nil {
		set = append(set, "success")
		m = successMatcher(*raw.Success)
	}
	if raw.ErrorType != nil {
		set = append(set, "errorType")
		m = errorMatcher(shapeName(*raw.ErrorType))
		if m == errorMatcher("") {
			err = errors.New("the error's name is missing")
		}
	}
	switch {
	case len(set) == 0:
		return nil, errors.New("matcher must have one of output, inputOutput, success or errorType")
	case len(set) > 1:
		return nil, fmt.Errorf("matcher has %s: must have exactly one", strings.Join(set, " and "))
	case err != nil:
		return nil, fmt.Errorf("matcher.%s: %w", set[0], err)
	}
	return m, nil
}

type pathJSON struct {
	Path       string     `json:"path"`
	Comparator Comparator `json:"comparator"`
	Expected   *string    `json:"expected"`
}

func (raw *pathJSON) parse(withInput bool) (matcher, error) {
	if raw.Expected == nil {
		return nil, errors.New("expected is missing")
	}
	m, err := newPathMatcher(raw.Path, raw.Comparator, *raw.Expected)
	m.withInput = withInput
	return m, err
}

// decode is json.Unmarshal, with errors that speak of JSON and not of Go types.
func decode(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.Offset, err)
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := "an object"
	switch mismatch.Type.Kind() {
	case reflect.String:
		want = "a string"
	case reflect.Bool:
		want = "true or false"
	case reflect.Int32:
		want = "a 32-bit integer"
	case reflect.Slice:
		want = "an array"
	}
	if mismatch.Field == "" {
		return fmt.Errorf("found a JSON %.64s: must be %s", mismatch.Value, want)
	}
	return fmt.Errorf("%.200s is a JSON %.64s: must be %s", mismatch.Field, mismatch.Value, want)
}
