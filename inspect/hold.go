package inspect

import (
	"errors"
	"fmt"
	"hash/fnv"
	"time"
)

var (
	// ErrChanged refuses a command whose target is no longer as [Command.Seen] says.
	ErrChanged = errors.New("it has changed since you saw it")
	// ErrUnconfirmed refuses a command that would do harm, unless [Command.Confirmed] is set.
	ErrUnconfirmed = errors.New("it needs confirming")
)

// Hold is an action that is in force.
type Hold struct {
	Action Action    `json:"action"`
	Since  time.Time `json:"since"`
	// Until is zero for a hold that lasts until it is released.
	Until time.Time `json:"until,omitzero"`
	Note  string    `json:"note,omitempty"`
	// FromFile says that a configuration file has set it.
	FromFile bool `json:"from_file,omitempty"`
}

// Tag tells h from the holds before and after it, for [Command.Seen]. That of nil is "none".
func (h *Hold) Tag() string {
	if h == nil {
		return "none"
	}
	sum := fnv.New64a()
	// The note stays out, since a tag could confirm a guess at one that a page has redacted.
	_, _ = fmt.Fprintln(sum, h.Action, h.Since.UTC(), h.Until.UTC(), h.FromFile) // A hash takes every write.
	return fmt.Sprintf("%x", sum.Sum64())
}

// Done says in plain words what a has done to its target, such as "held open".
func (a Action) Done() string {
	switch a {
	case HoldOpen:
		return "held open"
	case HoldClosed:
		return "held closed"
	case Drain:
		return "drained"
	case Release:
		return "released"
	case RetriesOff:
		return "retries off"
	case RetriesOn:
		return "retries on"
	}
	return string(a)
}

// Check returns an error that matches [ErrChanged] if c was meant for another hold than current, which may be nil.
func (c Command) Check(current *Hold) error {
	switch {
	case c.Seen == "" || c.Seen == current.Tag():
		return nil
	case current == nil:
		return fmt.Errorf("%w, and now has no hold", ErrChanged)
	}
	return fmt.Errorf("%w, and now has another hold (%s)", ErrChanged, current.Action.Done())
}
