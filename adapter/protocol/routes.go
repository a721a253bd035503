package protocol

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// OtherRoute is the route of the requests that have no other.
const OtherRoute = "other"

const (
	// maxRoutes is fewer than a strategy keeps state for.
	maxRoutes = 56
	// maxUnanswered is how many routes are ever made on the word of a request alone.
	maxUnanswered = 32
	// maxFreeWords is how many words a position shows before it is folded.
	maxFreeWords = 12
	// usesToStay is how often a word must have been used to keep its name when its position is folded.
	usesToStay = 3
	// votesPerWord is what a name costs at a folded position, for each name that is there and one more.
	votesPerWord = 4
	// idleTime is how long a route must go unused before it makes room for another.
	idleTime = 5 * time.Minute
	// maxSegments and maxPathLen bound the work on a path, and the length of its route.
	maxSegments, maxPathLen = 16, 120
)

// Routes derives a few routes from any number of paths, such as "GET /users/*/repos". A star stands for one
// or more segments that look like ids, or that are at a position which keeps showing new values. A word
// that is frequent there gets its name back, and a route that is in use is never lost.
//
// It has at most 56 routes and [OtherRoute]. The zero value is ready to use. It is safe for concurrent use,
// and must not be copied.
type Routes struct {
	root       position
	unanswered atomic.Int32 // routes that Name has made

	mu    sync.Mutex // for changes; a known route needs no lock
	count int
	swept time.Time
}

// Name returns the route of a request. Method is that of HTTP, or "" for a protocol that has none. If
// unsure is true, pass the request to [Routes.Learn] when it has been answered.
func (r *Routes) Name(method, path string) (route string, unsure bool) {
	method = knownMethod(method)
	found := r.root.find(method, path)
	if found.novel && r.unanswered.Load() < maxUnanswered {
		r.welcome(method, path)
		found = r.root.find(method, path)
	}
	if found.route == nil {
		return OtherRoute, true
	}
	return found.route.name, found.guessed
}

// welcome gives a request its route at first sight, so that a new program starts with its routes apart.
func (r *Routes) welcome(method, path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unanswered.Load() >= maxUnanswered {
		return
	}
	if added := r.add(method, path, false); added {
		r.unanswered.Add(1)
	}
}

// Learn takes a request that [Routes.Name] was unsure of. Leave out one whose answer says that there is
// no such path or method, so that those who invent them gain nothing.
func (r *Routes) Learn(method, path string) {
	if locked := r.mu.TryLock(); !locked {
		return // A sample of the requests is enough.
	}
	defer r.mu.Unlock()
	if r.crowded() && time.Since(r.swept) >= idleTime {
		r.root.sweep()
		r.count, r.swept = r.root.routes(), time.Now()
	}
	r.add(knownMethod(method), path, true)
}

func (r *Routes) crowded() bool { return r.count >= maxRoutes/2 }

// add makes what a request lacks of its route, and reports whether that route is new.
func (r *Routes) add(method, path string, answered bool) bool {
	if r.count >= maxRoutes {
		return false
	}
	at := &r.root
	for segment := range segments(path) {
		switch next := at.child(segment); {
		case next != nil:
			at = next
		case at.canName(segment) && r.names(at, segment, answered):
			at = at.grow(segment)
		case at.label != star:
			at = at.grow(star)
		}
	}
	if at.child(method) != nil {
		return false
	}
	at.grow(method)
	r.count++
	return true
}

// names decides whether a new word gets a name at p.
func (r *Routes) names(p *position, word string, answered bool) bool {
	if !p.folded.Load() {
		if words := p.words(); words == 0 || words < maxFreeWords && !r.crowded() {
			return true
		}
		p.fold()
		r.count = r.root.routes()
	}
	return answered && p.votes.elect(word, votesPerWord*(p.words()+1))
}

// star is the label of the segments that have no name.
const star = "/*"

// position is a place in the paths. Its label is a word after a slash, a star, or else the method
// that ends a route.
type position struct {
	label, name string
	children    atomic.Pointer[[]*position] // replaced, never changed
	uses        atomic.Int32                // up to usesToStay
	idle        atomic.Bool                 // unused since the last sweep
	folded      atomic.Bool
	votes       *tally // nil until it is folded
}

type match struct {
	route   *position // nil if there is none yet
	guessed bool      // a word was taken for an id
	novel   bool      // the tree could grow for this request without a vote
}

// find follows a request from p, and notes the use of each position on its way.
func (p *position) find(method, path string) (m match) {
	for segment := range segments(path) {
		next := p.child(segment)
		if next == nil {
			if p.canName(segment) {
				m.guessed, m.novel = true, m.novel || !p.folded.Load()
			}
			if p.label == star {
				continue
			}
			next = p.child(star)
		}
		if next == nil {
			return match{novel: true}
		}
		p = next
		p.use()
	}
	m.route = p.child(method)
	if m.route == nil {
		return match{novel: true}
	}
	m.route.use()
	return m
}

// use writes nothing to a busy position, so that the processors can share it.
func (p *position) use() {
	if p.uses.Load() < usesToStay {
		p.uses.Add(1)
	}
	if p.idle.Load() {
		p.idle.Store(false)
	}
}

func (p *position) canName(segment string) bool {
	return len(p.name)+len(segment) <= maxPathLen && isWord(segment[1:])
}

func (p *position) isRoute() bool { return !strings.HasPrefix(p.label, "/") }

func (p *position) isWord() bool { return !p.isRoute() && p.label != star }

func (p *position) list() []*position {
	if children := p.children.Load(); children != nil {
		return *children
	}
	return nil
}

func (p *position) child(label string) *position {
	for _, c := range p.list() {
		if c.label == label {
			return c
		}
	}
	return nil
}

// grow returns the child with the given label, which it adds if need be.
func (p *position) grow(label string) *position {
	if c := p.child(label); c != nil {
		return c
	}
	c := &position{label: strings.Clone(label)} // The label may be a slice of a large request.
	if c.isRoute() {
		c.name = strings.TrimSpace(c.label + " /" + strings.TrimPrefix(p.name, "/"))
	} else {
		c.name = p.name + c.label
	}
	p.children.Store(new(append(slices.Clip(p.list()), c)))
	return c
}

func (p *position) drop(unwanted func(*position) bool) {
	p.children.Store(new(slices.DeleteFunc(slices.Clone(p.list()), unwanted)))
}

// fold makes new words earn their names, and forgets those that did not come back.
func (p *position) fold() {
	p.votes = newTally()
	p.folded.Store(true)
	p.drop(func(c *position) bool { return c.isWord() && c.uses.Load() < usesToStay })
}

// sweep forgets what has not been used since the sweep before.
func (p *position) sweep() {
	p.drop(func(c *position) bool { return c.idle.Load() })
	for _, c := range p.list() {
		c.idle.Store(true)
		c.sweep()
	}
}

func (p *position) words() (n int) {
	for _, c := range p.list() {
		if c.isWord() {
			n++
		}
	}
	return n
}

// routes counts the routes below p. A branch that has lost its own counts as one, so that it is bounded too.
func (p *position) routes() (n int) {
	for _, c := range p.list() {
		n += max(c.routes(), 1)
	}
	return n
}
