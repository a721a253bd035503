package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/internal/options"
)

// Snapshot returns p's layers, settings, warnings and live state, as the one pipeline of a
// snapshot. It takes time in proportion to the number of keys.
func (p *Pipeline[T]) Snapshot() inspect.Snapshot {
	if !p.built() {
		return inspect.Snapshot{}
	}
	o, own := outlineOf(p.leaves()), p.configs[0]
	escaped := make(map[[2]string]string) // from a layer and a key as it is shown, to the real key
	shown := inspect.Pipeline{
		Name: own.Name, Instance: own.Instance, Layers: slices.Clone(o.layers),
		Warnings: o.warnings(), Bounds: o.bounds(), Hold: own.RetryOverride.Hold(),
		Control: func(ctx context.Context, c inspect.Command) error {
			if c.Layer != "" {
				c.Key = cmp.Or(escaped[[2]string{c.Layer, c.Key}], c.Key)
				return o.control(ctx, c)
			}
			return own.RetryOverride.Apply(o.voiceOf(own).context(ctx), c, nil)
		},
	}
	for i, d := range o.details {
		if d.States != nil {
			shown.Layers[i].States = slices.SortedStableFunc(d.States, func(a, b inspect.State) int {
				return cmp.Or(cmp.Compare(b.Health, a.Health), cmp.Compare(a.Key, b.Key))
			})
		}
		l := shown.Layers[i]
		for j, s := range l.States {
			if key := options.ShownKey(s.Key); key != s.Key {
				l.States[j].Key, escaped[[2]string{l.Name, key}] = key, s.Key
			}
		}
	}
	return inspect.Snapshot{Pipelines: []inspect.Pipeline{shown}}
}

// outline is what the layers of a pipeline tell of themselves, before any state is read. Its
// slices run in parallel.
type outline struct {
	leaves  []leaf
	details []inspect.Details
	layers  []inspect.Layer
	places  []inspect.Place
}

func outlineOf(leaves []leaf) *outline {
	o := &outline{leaves: leaves, layers: []inspect.Layer{}}
	uses := make(map[string]int)
	for _, s := range leaves {
		l := inspect.Layer{Name: s.at.strategy, Kind: cmp.Or(s.at.kind, s.at.strategy), Summary: s.summary}
		for uses[l.Name] > 0 {
			uses[s.at.strategy]++
			l.Name = fmt.Sprintf("%s#%d", s.at.strategy, uses[s.at.strategy])
		}
		uses[l.Name] = 1
		if l.Summary == "" {
			l.Summary = describe(s.strategy).Summary
		}
		d := gauges.Details(s.strategy, l.Kind)
		l.Settings, l.DryRun = d.Settings, d.DryRun
		o.details, o.layers = append(o.details, d), append(o.layers, l)
	}
	o.findPlaces()
	return o
}

// part returns the outline of some layers on their own, under the names that they have in o.
func (o *outline) part(from, to int) *outline {
	part := &outline{leaves: o.leaves[from:to], details: o.details[from:to], layers: o.layers[from:to]}
	part.findPlaces()
	return part
}

func (o *outline) findPlaces() {
	var outer inspect.Bounds
	for i, d := range o.details {
		o.places = append(o.places, inspect.Place{Outer: slices.Clip(o.layers[:i]), Inner: o.layers[i+1:], Timeout: outer.Time})
		if d.Bounds != nil { // A layer that bounds a call with no limit of its own is a time limit.
			outer = outer.Within(d.Bounds(o.places[i], inspect.Bounds{Calls: 1}).Time)
		}
	}
}

func (o *outline) bounds() inspect.Bounds {
	b := inspect.Bounds{Calls: 1}
	for i, d := range slices.Backward(o.details) {
		if d.Bounds != nil {
			b = d.Bounds(o.places[i], b)
		} else {
			b = b.WithCaveat(o.layers[i].Name + " is taken to add no calls and no time")
		}
	}
	return b
}

// voiceOf returns the settings under which a pipeline reports a hold on its retries. One with no
// listeners borrows those of a nested pipeline that shares its override.
func (o *outline) voiceOf(own layerConfig) layerConfig {
	for _, s := range o.leaves {
		if len(own.Listeners) == 0 && s.at.RetryOverride == own.RetryOverride && s.foreign {
			own.settings = s.at.settings
		}
	}
	return own
}

func (o *outline) control(ctx context.Context, c inspect.Command) error {
	i := slices.IndexFunc(o.layers, func(l inspect.Layer) bool { return l.Name == c.Layer })
	if i < 0 || o.details[i].Control == nil {
		return fmt.Errorf("the layer %q has no controls", c.Layer)
	}
	return o.details[i].Control(o.leaves[i].at.context(ctx), c)
}

// context returns a Context with the layer's clock and listeners, outside any execution of it.
func (at layerConfig) context(ctx context.Context) Context {
	f := &frame{scope: &scope{configs: []layerConfig{at}}}
	f.follow(ctx)
	return Context{Context: f, frame: f}
}
