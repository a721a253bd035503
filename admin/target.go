package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/inspect"
)

// maxCandidates bounds the pipelines that an error names.
const maxCandidates = 20

// findTarget returns the one pipeline that the form names. If the form has a state's id, it also
// puts that state's layer and key in c.
func (h *handler) findTarget(form url.Values, c *inspect.Command) (p sourcedPipeline, err *requestError) {
	all := h.collect()
	if form.Has("id") {
		p, err = h.findByID(all.pipelines, form, c)
	} else {
		p, err = h.findByName(all.pipelines, form)
	}
	if err != nil && len(all.problems) > 0 {
		err.Text += "; " + strings.Join(all.problems, "; ")
	}
	if err == nil && c.Layer != "" && !slices.ContainsFunc(p.Layers, func(l inspect.Layer) bool { return l.Name == c.Layer }) {
		names := mapped(p.Layers, func(l inspect.Layer) string { return quote(h.show(l.Name)) })
		err = errorf(http.StatusNotFound, "no layer is named %s: the pipeline has %s", quote(h.show(c.Layer)), listOf(names))
	}
	return p, err
}

func (h *handler) findByID(all []sourcedPipeline, form url.Values, c *inspect.Command) (sourcedPipeline, *requestError) {
	if form.Has("pipeline") || form.Has("instance") {
		return sourcedPipeline{}, errorf(http.StatusBadRequest, "an id names the pipeline: leave out pipeline and instance")
	}
	id := form.Get("id")
	if i := slices.IndexFunc(all, func(p sourcedPipeline) bool { return p.id == id }); i >= 0 {
		return all[i], nil
	}
	for _, p := range all {
		for _, l := range p.Layers {
			for _, s := range l.States {
				if h.ids.ofState(p, l.Name, s.Key) != id {
					continue
				}
				if c.Layer != "" || c.Key != "" {
					return p, errorf(http.StatusBadRequest, "that id names a state: leave out layer and key")
				}
				c.Layer, c.Key = l.Name, s.Key
				return p, nil
			}
		}
	}
	return sourcedPipeline{}, errorf(http.StatusNotFound, "nothing has that id: it is gone, or the id is from another process")
}

func (h *handler) findByName(all []sourcedPipeline, form url.Values) (sourcedPipeline, *requestError) {
	fits := func(field, name string) bool {
		return !form.Has(field) || form.Get(field) == name || form.Get(field) == h.show(name)
	}
	found := slices.DeleteFunc(slices.Clone(all), func(p sourcedPipeline) bool {
		return !fits("pipeline", p.Name) || !fits("instance", p.Instance)
	})
	switch len(found) {
	case 1:
		return found[0], nil
	case 0:
		return sourcedPipeline{}, h.withCandidates(http.StatusNotFound, "no pipeline has that name and instance: there are", all)
	}
	return sourcedPipeline{}, h.withCandidates(http.StatusConflict, "several pipelines fit: give the pipeline and instance, or the id, of one of", found)
}

func (h *handler) withCandidates(status int, lead string, pipelines []sourcedPipeline) *requestError {
	candidates := mapped(pipelines[:min(len(pipelines), maxCandidates)], h.pipelineTarget)
	names := mapped(candidates, func(t target) string {
		return fmt.Sprintf("pipeline=%s instance=%s (source %d, id=%s)", quote(t.Pipeline), quote(t.Instance), t.Source, t.ID)
	})
	if more := len(pipelines) - len(candidates); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	err := errorf(status, "%s %s", lead, listOf(names))
	err.Candidates = candidates
	return err
}

// unknownKey rewrites an inspect.UnknownKeyError, whose own text has unredacted keys. It leaves out the command's key,
// which may be a credential.
func (h *handler) unknownKey(p sourcedPipeline, c inspect.Command, near []string) *requestError {
	candidates, names := make([]target, len(near)), make([]string, len(near))
	for i, key := range near {
		t := h.stateTarget(p, cmp.Or(c.Layer, layerWith(p, key, c.Action)), key)
		candidates[i], names[i] = t, quote(t.Key)
		if t.Key != key {
			names[i] += " (id=" + t.ID + ")"
		}
	}
	err := errorf(http.StatusNotFound, "nothing with that key accepts %s: the nearest keys are %s", viewAction(c.Action), listOf(names))
	err.Candidates = candidates
	return err
}

// layerWith returns the name of the first layer in which key accepts the action.
func layerWith(p sourcedPipeline, key string, a inspect.Action) string {
	for _, l := range p.Layers {
		for _, s := range l.States {
			if s.Key == key && (slices.Contains(s.Actions, a) || a == inspect.Release && s.Hold != nil) {
				return l.Name
			}
		}
	}
	return ""
}

// Label names t in one line, such as "payments › breaker › eu".
func (t target) Label() string {
	parts := []string{pipelineLabel(t.Pipeline, t.Instance), t.Layer, t.Key}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " › ")
}

func pipelineLabel(name, instance string) string {
	name = cmp.Or(name, "unnamed pipeline")
	if instance != "" {
		name += " (" + instance + ")"
	}
	return name
}

// quote adds quotes to text that show has already escaped.
func quote(shown string) string { return `"` + shown + `"` }

func listOf(items []string) string { return cmp.Or(strings.Join(items, ", "), "none") }
