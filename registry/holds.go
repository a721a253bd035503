package registry

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/holdfast/holdfast/inspect"
)

const maxHolds = 1_000

// hold is an entry of the section "holds".
type hold struct {
	Action     holdAction
	Pipeline   string
	Layer, Key string
	Until      instant
	Note       string

	at place
}

type holdAction inspect.Action

// instant is a time that means the same on every replica.
type instant struct{ time time.Time }

func (i *instant) UnmarshalText(text []byte) (err error) {
	i.time, err = time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(string(text)), " ", "T", 1))
	if err != nil {
		return errors.New("must be a time with its zone, such as 2030-01-31T18:00:00Z")
	}
	return nil
}

func (d *decoder) holds(p place) (list []hold) {
	items, _ := d.items(p, "a list of holds")
	if len(items) > maxHolds {
		d.failf(p, "has %d holds: the limit is %d", len(items), maxHolds)
		return nil
	}
	for _, item := range items {
		h, before := hold{at: place{path: item.path, line: item.line}}, len(d.problems)
		d.entry(item, &h)
		switch {
		case d.foundSince(before):
		case h.Action == "" || h.Pipeline == "" || h.Until.time.IsZero() || strings.TrimSpace(h.Note) == "":
			d.failf(item, "needs action, pipeline, until and note")
		case utf8.RuneCountInString(h.Note) > inspect.MaxNote:
			d.failf(d.keyAt(item, "note"), "has %d characters: the limit is %d", utf8.RuneCountInString(h.Note), inspect.MaxNote)
		default:
			list = append(list, h)
		}
	}
	return list
}

// circuitKey matches the key of an HTTP host and of a gRPC target, but not a host alone.
var circuitKey = regexp.MustCompile(`^https?://[^/A-Z]+:\d+$|^\w+:///`)

// checkHolds refuses a hold that could have no effect. One that has ended is only noted, so that a file does not go bad with time.
func (d *decoder) checkHolds(p plan, f *File) {
	lines, drained := make(map[target]int), make(map[string]int)
	for _, h := range p.holds {
		if !h.Until.time.After(d.now()) {
			if d.review != nil {
				d.review.Notes = append(d.review.Notes, Problem{h.at.line, h.at.path, "has ended, and can be deleted"})
			}
			continue
		}
		shown, ok := f.snapshotOf(h.Pipeline)
		if !d.exists(p, h.Pipeline, place{path: h.at.path + ".pipeline", line: h.at.line}) || !ok {
			continue
		}
		_, _, pool := innermostPool(f.steps(h.Pipeline))
		listed := pool != nil && slices.ContainsFunc(pool.Endpoints, func(e endpointOptions) bool { return e.Name == h.Key })
		fixed := pool != nil && !pool.FromCode && !slices.ContainsFunc(pool.Endpoints, func(e endpointOptions) bool { return e.Resolve != "" })
		isDrain, same := h.Action == holdAction(inspect.Drain), target{h.Pipeline, h.kind(), h.Layer, h.Key}
		if isDrain && listed {
			drained[h.Pipeline]++
		}
		switch {
		case lines[same] > 0:
			d.failf(h.at, "holds what the hold on line %d does", lines[same])
		case h.kind() == "" && (h.Layer != "" || h.Key != ""):
			d.failf(h.at, "is for a whole pipeline: leave out layer and key")
		case h.kind() == "" && !slices.ContainsFunc(shown.Layers, func(l inspect.Layer) bool { return l.Kind == "retry" || l.Kind == "hedge" }):
			d.failf(h.at, "has nothing to hold: %s has no retry or hedge", plain(h.Pipeline))
		case h.kind() != "" && len(h.layersIn(shown)) == 0:
			d.failf(h.at, "has nothing to hold: %s has no such %s", plain(h.Pipeline), h.kind())
		case isDrain && (h.Key == "" || fixed && !listed):
			d.failf(h.at, "needs a key that is the name of an endpoint of %s", plain(h.Pipeline))
		case isDrain && listed && !pool.FromCode && drained[h.Pipeline] == len(pool.Endpoints):
			d.failf(h.at, "drains the last endpoint of %s: to stop all its calls, hold it open", plain(h.Pipeline))
		case !isDrain && h.Key != "" && d.review != nil && f.servesClients(h.Pipeline) && !listed &&
			!slices.ContainsFunc(f.steps(h.Pipeline), namesCircuitKey) && (fixed || pool == nil && !circuitKey.MatchString(h.Key)):
			d.review.Warnings = append(d.review.Warnings, Problem{h.at.line, h.at.path, "has a key that no call is likely to have: " +
				`write an endpoint's name, a host such as "https://example.com:443", or none for all`})
		}
		lines[same] = h.at.line
	}
}

func namesCircuitKey(s step) bool {
	switch o := s.options.Interface().(type) {
	case breakerOptions:
		return o.Circuits != nil
	case standardOptions:
		return o.Key != nil
	}
	return false
}

func (f *File) servesClients(pipeline string) bool {
	return slices.ContainsFunc(f.clients, func(c *Client) bool { return c.Pipeline == pipeline })
}

// target is what one hold is on.
type target struct{ pipeline, kind, layer, key string }

// kind returns the kind of layer that h is for, or "" if it is for a whole pipeline.
func (h *hold) kind() string {
	switch inspect.Action(h.Action) {
	case inspect.Drain:
		return "balancer"
	case inspect.HoldOpen, inspect.HoldClosed:
		return "breaker"
	default:
		return ""
	}
}

func (h *hold) layersIn(p inspect.Pipeline) []inspect.Layer {
	return slices.DeleteFunc(slices.Clone(p.Layers), func(l inspect.Layer) bool {
		return l.Kind != h.kind() || l.DryRun || h.Layer != "" && h.Layer != l.Name
	})
}

func (r *Registry) now() time.Time {
	if r.opts.Clock != nil {
		return r.opts.Clock.Now()
	}
	return time.Now()
}
