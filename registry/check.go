package registry

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/holdfast/holdfast/inspect"
)

// CheckOptions configure [Registry.Check]. With the zero value, it refuses what a load refuses.
type CheckOptions struct {
	// AllowUnregistered makes a note, and not a problem, of a function or a kind of strategy that
	// the registry lacks. It is for code that does not have the program's entries. A name that
	// looks like a typo gets a warning instead.
	//
	// The options of such a strategy are not checked, and it is taken to add no calls and no time.
	AllowUnregistered bool
}

// Report is what [Registry.Check] finds in a file, apart from its problems.
type Report struct {
	// Warnings are valid but are probably mistakes. They are in the file's terms, and in the
	// order of their lines.
	Warnings []Problem
	// Notes give the first use of each name that [CheckOptions.AllowUnregistered] let pass.
	Notes []Problem
	// Pipelines are those of the file that have no problem, sorted by name. They never
	// run, so they have no states and accept no commands. Their caveats are in the file's terms.
	Pipelines []inspect.Pipeline
}

// Check reads a file from in as [Registry.Load] would, but puts nothing in force and reports no
// event. It returns the error that the load would, such as a [*FileError]. Even then, the report
// covers the pipelines that have no problem.
//
// Check leaves running strategies alone. So it cannot tell that a custom one would refuse the
// state that it has kept.
func (r *Registry) Check(in io.Reader, opts CheckOptions) (Report, error) {
	if !r.made() {
		return Report{}, errNotMade
	}
	if in == nil {
		return Report{}, errors.New("registry: the reader is nil")
	}
	data, err := readLimited(in)
	if err != nil {
		return Report{}, fmt.Errorf("registry: %w", err)
	}
	r.loading.Lock() // The build functions of custom strategies expect one caller at a time.
	defer r.loading.Unlock()

	d := decoder{Registry: r, keys: keyCache{}, review: newReview(opts)}
	p := d.file(data)
	r.mu.Lock()
	d.requireInUse(p)
	r.mu.Unlock()
	d.survey(p)

	report := d.review.Report
	for _, list := range [][]Problem{report.Warnings, report.Notes} {
		slices.SortStableFunc(list, byLine)
	}
	return report, d.err("")
}

// readLimited reads enough of in to tell that it is too large.
func readLimited(in io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(in, maxBytes+1)) }

// review is the extra state that a decoder keeps for Check.
type review struct {
	CheckOptions
	Report
	sound      []string                  // the pipelines that were read with no problem
	lines      map[string]map[string]int // by the path of a strategy, and then that of a key
	kindsNoted map[string]bool
	funcUses   map[string]funcUse // the first of each unregistered name
}

func newReview(opts CheckOptions) *review {
	return &review{CheckOptions: opts, lines: map[string]map[string]int{}, kindsNoted: map[string]bool{}, funcUses: map[string]funcUse{}}
}

// survey builds each sound pipeline of p on new state, and adds it to the report.
func (d *decoder) survey(p plan) {
	if p.pipelines == nil {
		return
	}
	// A load builds nothing after a problem, so it would find no more of them.
	loadWouldBuild := len(d.problems) == 0
	goNames := d.goNames()
	for _, name := range slices.Sorted(slices.Values(d.review.sound)) {
		builder := decoder{Registry: d.Registry, text: d.text, keys: d.keys}
		made := builder.takeOver(plan{pipelines: map[string][]step{name: p.pipelines[name]}, at: p.at}, nil)
		if loadWouldBuild {
			d.problems = append(d.problems, builder.problems...)
		}
		if made == nil {
			continue
		}
		shown := made[name].whole.Snapshot().Pipelines[0]
		shown.Control = nil
		for i, l := range shown.Layers {
			// Code can fill a pool later, but only another file can fill that of a file.
			if slices.ContainsFunc(l.States, func(s inspect.State) bool { return s.Kind == "pool" && s.Health == inspect.Failing }) {
				shown.Warnings = append(shown.Warnings, inspect.Warning{Layer: l.Name, Cause: "has no endpoints, so it refuses every call"})
			}
			shown.Layers[i].States = nil
		}
		shown.Bounds.Caveats = slices.Clone(shown.Bounds.Caveats) // A custom strategy may own the list.
		for i, caveat := range shown.Bounds.Caveats {
			shown.Bounds.Caveats[i] = inFileTerms(caveat, shown, goNames)
		}
		d.review.Pipelines = append(d.review.Pipelines, shown)
		d.review.Warnings = append(d.review.Warnings, d.warningsOf(shown, made[name].steps, goNames)...)
	}
}
