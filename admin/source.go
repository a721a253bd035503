package admin

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/holdfast/holdfast/inspect"
)

// sourcedPipeline is a pipeline as its source gave it, secrets included.
type sourcedPipeline struct {
	inspect.Pipeline
	id     string
	source int // counts from 1
	routes []inspect.Route
}

type sourcedRoute struct {
	inspect.Route
	source int
}

// collection is what all the sources gave.
type collection struct {
	pipelines []sourcedPipeline
	routes    []sourcedRoute
	loads     []inspect.Load
	problems  []string // a sentence for each source that panicked
}

// collect takes a snapshot of each source.
func (h *handler) collect() (all collection) {
	for i, source := range h.sources {
		snapshot, ok := snapshotOf(source)
		if !ok {
			all.problems = append(all.problems, fmt.Sprintf("source %d (%T) panicked, so its pipelines are missing", i+1, source))
		}
		all.loads = append(all.loads, snapshot.Loads...)
		routes := make(map[string][]inspect.Route)
		for _, r := range snapshot.Routes {
			all.routes, routes[r.Pipeline] = append(all.routes, sourcedRoute{r, i + 1}), append(routes[r.Pipeline], r)
		}
		delete(routes, "") // That is no pipeline, not one with no name.
		// An id does not depend on the pipeline's position, which a reload may change.
		seen := make(map[[2]string]int)
		for _, p := range snapshot.Pipelines {
			names := [2]string{p.Name, p.Instance}
			seen[names]++
			id := h.ids.of(strconv.Itoa(i), p.Name, p.Instance, strconv.Itoa(seen[names]))
			all.pipelines = append(all.pipelines, sourcedPipeline{Pipeline: p, id: id, source: i + 1, routes: routes[p.Name]})
		}
	}
	return all
}

// snapshotOf drops the value of a panic, since it could be a result or a secret.
func snapshotOf(s Source) (snapshot inspect.Snapshot, ok bool) {
	defer func() { _ = recover() }()
	return s.Snapshot(), true
}

// idMaker names pipelines and states by a salted hash, so that an id cannot confirm a guess at a key.
type idMaker struct{ salt string }

func newIDMaker() idMaker { return idMaker{salt: rand.Text()} }

func (m idMaker) of(parts ...string) string {
	data := append(make([]byte, 0, 256), m.salt...)
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

func (m idMaker) ofState(p sourcedPipeline, layer, key string) string { return m.of(p.id, layer, key) }
