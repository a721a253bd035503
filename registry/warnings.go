package registry

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
)

// warningsOf gives the warnings of p, which is made of steps, at their keys and in the file's terms.
func (d *decoder) warningsOf(p inspect.Pipeline, steps []step, goNames map[string]bool) (list []Problem) {
	if len(p.Warnings) == 0 {
		return nil
	}
	// One step can make several layers, and a layer's name need not be that of its step.
	var owners []*step
	for i := range steps {
		alone := pipeline.Must(pipeline.New(pipeline.Options{}, steps[i].built)) // It was valid among the others.
		for range alone.Snapshot().Pipelines[0].Layers {
			owners = append(owners, &steps[i])
		}
	}
	for _, w := range p.Warnings {
		i := slices.IndexFunc(p.Layers, func(l inspect.Layer) bool { return l.Name == w.Layer })
		at, found := d.keyOf(owners[i], p.Layers[i], w.Field)
		cause := inFileTerms(w.Cause, p, goNames)
		if !found {
			cause = "has an option " + w.Field + " that " + cause
		}
		// Two parts of a stack can say the same of a key that they share.
		if warning := (Problem{at.line, at.path, cause}); !slices.Contains(list, warning) {
			list = append(list, warning)
		}
	}
	return list
}

// inFileTerms turns the Go names in text into keys. It leaves the names of p's layers, which the file chose.
func inFileTerms(text string, p inspect.Pipeline, goNames map[string]bool) string {
	return goName.ReplaceAllStringFunc(text, func(word string) string {
		inName := func(l inspect.Layer) bool { return slices.Contains(goName.FindAllString(l.Name, -1), word) }
		if !goNames[word] || slices.ContainsFunc(p.Layers, inName) {
			return word
		}
		return snake(word)
	})
}

// stateField matches a state object's field. A file writes that object's options beside the strategy's own.
var stateField = regexp.MustCompile(`^(Limiter|Store|Pool|Circuits)(\.|$)`)

// keyOf finds the key that sets a field of l, which is a layer of s. An empty field means the
// whole layer. If the file has no such key, it returns the place of s.
func (d *decoder) keyOf(s *step, l inspect.Layer, field string) (at place, found bool) {
	bare := stateField.ReplaceAllString(field, "")
	candidates := []string{field, bare}
	switch o := s.options.Interface().(type) {
	case standardOptions:
		candidates = standardFields(l, field, bare)
	case quotaOptions:
		candidates = append(candidates, quotaField(o, bare))
	}
	for _, candidate := range candidates {
		if candidate == "" {
			return s.at, true
		}
		if trail, _, ok := d.keys.follow(s.at, s.options.Type(), candidate, d.review.lines[s.at.path]); ok {
			return trail[len(trail)-1], true
		}
	}
	return s.at, false
}

// standardFields lists the fields of a standard stack that may set a field of its part l, the likeliest first.
func standardFields(l inspect.Layer, field, bare string) []string {
	part := map[string]string{"retry": "Retry", "balancer": "Pool", "breaker": "Breaker", "limiter": "Adaptive"}[l.Kind]
	if l.Kind == "timeout" {
		part = "AttemptTimeout"
		if name, _, _ := strings.Cut(l.Name[strings.LastIndexByte(l.Name, '.')+1:], "#"); name == "total_timeout" {
			part = "TotalTimeout"
		}
		if field == "Timeout" {
			bare = ""
		}
	}
	return []string{strings.Trim(part+"."+bare, "."), field, bare}
}

// quotaField turns a field of the joined limiters, such as "All[1].MaxWait", into that of a part.
func quotaField(o quotaOptions, field string) string {
	parts := slices.DeleteFunc([]string{"Requests", "Tokens", "Concurrency"}, func(part string) bool {
		return reflect.ValueOf(o).FieldByName(part).IsNil()
	})
	for i, part := range parts {
		if rest, ok := strings.CutPrefix(field, "All["+strconv.Itoa(i)+"]"); ok {
			return part + rest
		}
	}
	return field
}

// goNames returns the Go name of every key of every kind, since a warning can speak of another layer's.
func (d *decoder) goNames() map[string]bool {
	names, seen := make(map[string]bool), make(map[reflect.Type]bool)
	var add func(reflect.Type)
	add = func(t reflect.Type) {
		if seen[t] {
			return
		}
		seen[t] = true
		for _, k := range d.keys.within(t) {
			names[k.Name] = true
			add(k.Type)
		}
	}
	for _, k := range d.kinds {
		add(k.defaults.Type())
	}
	return names
}
