package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/redact"
)

// Action is something that an operator does to a running pipeline.
type Action string

// The actions. All but Release and RetriesOn begin a [Hold], in place of any earlier one.
const (
	HoldOpen   Action = "hold_open"   // A circuit rejects every call.
	HoldClosed Action = "hold_closed" // A circuit passes every call, however many fail.
	Drain      Action = "drain"       // An endpoint gets no new calls.
	Release    Action = "release"     // A circuit or an endpoint decides for itself again, from a clean record.
	RetriesOff Action = "retries_off" // No retry or hedge of the pipeline makes another call.
	RetriesOn  Action = "retries_on"  // This ends RetriesOff.
)

// Command is an action and its target.
type Command struct {
	Action Action
	// Layer and Key name the state. Layer may be empty if only one layer has a state of that key
	// which accepts the action. Both are empty for RetriesOff and RetriesOn.
	Layer, Key string
	// For, unless 0, is how long the hold lasts, on the pipeline's clock.
	For time.Duration
	// Note says who did it and why, in at most [MaxNote] characters.
	Note string
	// Seen, unless empty, is the [Hold.Tag] of the target's hold as the operator saw it. If that has
	// changed, the command is refused with [ErrChanged].
	Seen string
	// Confirmed lets a command pass that would be refused with [ErrUnconfirmed].
	Confirmed bool
	// FromFile marks the hold as that of a configuration file. A registry ends such a hold when its file lacks it.
	FromFile bool
}

// MaxNote is the most characters that a note may have.
const MaxNote = 200

// Apply carries out c on the running pipeline, and reports it to the listeners before it returns.
// It changes nothing in p, so take a new snapshot to see the result.
//
// The target must be in p. A key that p shows as a fingerprint may be given in full. If the key
// is not in p, the error is an [*UnknownKeyError]. A drain of the only endpoint that is
// [Pipeline.Serving] fails with [ErrUnconfirmed], unless c is confirmed.
func (p Pipeline) Apply(ctx context.Context, c Command) error {
	switch {
	case ctx == nil:
		return errors.New("the context is nil")
	case p.Control == nil:
		return errors.New("the pipeline is not from a running program's snapshot")
	case c.Action == "":
		return errors.New("the action is missing")
	case c.For < 0:
		return fmt.Errorf("the length of the hold is %v: must not be negative", c.For)
	case utf8.RuneCountInString(c.Note) > MaxNote:
		return fmt.Errorf("the note has %d characters: the limit is %d", utf8.RuneCountInString(c.Note), MaxNote)
	}
	var err error
	if c.Action == RetriesOff || c.Action == RetriesOn {
		err = p.checkRetries(c)
	} else {
		c.Key = p.ShownKey(c.Layer, c.Key)
		c.Layer, err = p.layerFor(c)
	}
	if err != nil {
		return err
	}
	// A balancer guards its own last endpoint, but counts on those that an inner layer shuts out.
	if c.Action == Drain && !c.Confirmed {
		serving, shutOut := p.endpoints()
		if shutOut > 0 && len(serving) == 1 && serving[c.Key] {
			return fmt.Errorf("no other endpoint is serving well, so every call may fail: %w", ErrUnconfirmed)
		}
	}
	return p.Control(ctx, c)
}

// ShownKey returns the fingerprint of key if a state has that in its place, and otherwise key. An empty layer means any.
func (p Pipeline) ShownKey(layer, key string) string {
	has := func(key string) bool {
		return slices.ContainsFunc(p.Layers, func(l Layer) bool {
			return (layer == "" || layer == l.Name) && slices.ContainsFunc(l.States, func(s State) bool { return s.Key == key })
		})
	}
	if fingerprint := redact.Fingerprint(key); !has(key) && has(fingerprint) {
		return fingerprint
	}
	return key
}

func (p Pipeline) checkRetries(c Command) error {
	switch {
	case c.Layer != "" || c.Key != "":
		return fmt.Errorf("%s is for a whole pipeline: leave out the layer and the key", c.Action)
	case c.Action == RetriesOn && p.Hold == nil && c.Check(nil) == nil:
		return errors.New("the pipeline's retries are not off")
	}
	return c.Check(p.Hold)
}

// layerFor returns the name of the one layer that c can mean, if its state is as c has seen it.
func (p Pipeline) layerFor(c Command) (string, error) {
	var (
		names, found, keys []string
		hold               *Hold
	)
	for _, l := range p.Layers {
		names = append(names, l.Name)
		if c.Layer != "" && c.Layer != l.Name {
			continue
		}
		for _, s := range l.States {
			if !s.accepts(c.Action) {
				continue
			}
			keys = append(keys, s.Key)
			if s.Key == c.Key && !slices.Contains(found, l.Name) {
				found, hold = append(found, l.Name), s.Hold
			}
		}
	}
	switch {
	case len(found) == 1:
		return found[0], c.Check(hold)
	case len(found) > 1:
		return "", fmt.Errorf("several layers have that key: name one of %s", quoted(found))
	case c.Layer != "" && !slices.Contains(names, c.Layer):
		return "", fmt.Errorf("no layer is named %s: the pipeline has %s", quote(c.Layer), quoted(names))
	case c.Action == Release && c.Check(nil) != nil:
		return "", c.Check(nil)
	case len(keys) > 0:
		return "", &UnknownKeyError{Key: c.Key, Action: c.Action, Near: nearest(c.Key, keys)}
	case c.Action == Release:
		return "", errors.New("nothing there is held")
	}
	return "", fmt.Errorf("nothing there accepts the action %s", quote(string(c.Action)))
}

func (s State) accepts(a Action) bool {
	return a == Release && s.Hold != nil || slices.Contains(s.Actions, a)
}

// UnknownKeyError reports that no state with the command's key accepts its action.
type UnknownKeyError struct {
	Key    string
	Action Action
	// Near are up to five keys that would have been accepted, the most alike first.
	Near []string
}

// Error names the near keys, but not the command's own, which may be a credential.
func (e *UnknownKeyError) Error() string {
	return fmt.Sprintf("nothing with that key accepts %s: the nearest keys are %s", e.Action, quoted(e.Near))
}

func quote(text string) string { return fmt.Sprintf("%.300q", text) }

func quoted(list []string) string {
	each := make([]string, len(list))
	for i, text := range list {
		each[i] = quote(text)
	}
	return cmp.Or(strings.Join(each, ", "), "none")
}

// ReleaseAll ends every hold in s, as when a program stops. The note goes to the listeners.
func (s Snapshot) ReleaseAll(ctx context.Context, note string) {
	for _, p := range s.Pipelines {
		// A command fails only if its hold has just ended.
		if p.Hold != nil {
			_ = p.Apply(ctx, Command{Action: RetriesOn, Note: note})
		}
		for _, l := range p.Layers {
			for _, state := range l.States {
				if state.Hold != nil {
					_ = p.Apply(ctx, Command{Action: Release, Layer: l.Name, Key: state.Key, Note: note})
				}
			}
		}
	}
}
