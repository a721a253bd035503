package simulate

import (
	"container/heap"
	"math"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/strategy/balancer"
)

// A place is where calls run: at an endpoint, the pool of a route or else the server that routes share.
type place struct{ endpoint, pool string }

// servers has a server for each place. A world with no endpoints uses the name "".
type servers map[place]*server

func newServers(w *World, now func() time.Duration) servers {
	endpoints := w.Endpoints
	if len(endpoints) == 0 {
		endpoints = make([]balancer.Endpoint, 1)
	}
	all := make(servers)
	for i, e := range endpoints {
		quota := newProvider(w, i)
		add := func(pool string, config Server) {
			faults := w.timeline(func(f Fault) bool { return (f.Kind == Freeze || f.Kind == Resize) && f.concerns(e.Name, pool) })
			all[place{e.Name, pool}] = newServer(config, faults, quota, now)
		}
		add("", w.Server)
		for _, r := range w.Routes {
			if r.pool() != "" {
				add(r.pool(), Server{Workers: r.Workers})
			}
		}
	}
	return all
}

// server runs the jobs of a [Server].
//
// All running jobs advance at one speed, so a single counter, work, tracks them all. A job ends when that counter
// reaches the job's own work.
type server struct {
	config Server
	faults timeline
	now    func() time.Duration
	quota  *provider // that of its endpoint, or nil

	mu       sync.Mutex
	running  jobHeap
	waiting  []*job
	admitted int           // the jobs, running or waiting, that are not refusals
	work     float64       // in nanoseconds
	at       time.Duration // the time up to which work is counted
	speed    float64       // since then
	timer    *time.Timer
	stopped  bool
}

type job struct {
	work float64       // its size while it waits; then the server's work at which it ends
	done chan struct{} // nil for the work of a refusal
}

func newServer(config Server, faults timeline, quota *provider, now func() time.Duration) *server {
	s := &server{config: config, faults: faults, quota: quota, now: now}
	s.timer = time.AfterFunc(never, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.advance()
		s.schedule()
	})
	return s
}

// submit adds a job, and returns a channel that is closed when it is done. It returns
// nil if the server refuses it.
func (s *server) submit(work float64) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance()
	j, most := &job{work: work * s.config.RefusalCost}, s.config.MaxInFlight
	if most == 0 || s.admitted < most {
		j.work, j.done = work, make(chan struct{})
		s.admitted++
	}
	if j.done != nil || j.work > 0 {
		s.waiting = append(s.waiting, j)
	}
	s.schedule()
	return j.done
}

// advance brings the work up to the present, and ends the jobs that are done.
func (s *server) advance() {
	now := s.now()
	s.work, s.at = s.work+s.speed*float64(now-s.at), now
	const rounding = 0.5
	for len(s.running) > 0 && s.running[0].work <= s.work+rounding {
		if j := heap.Pop(&s.running).(*job); j.done != nil {
			s.admitted--
			close(j.done)
		}
	}
}

// schedule starts the jobs that have a worker, and sets the timer for the next change.
func (s *server) schedule() {
	config := &s.config
	workers := max(math.Round(float64(config.Workers)*s.faults.factor(Resize, s.at)), 1)
	for len(s.waiting) > 0 && (config.Workers == 0 || config.SharedCores || float64(len(s.running)) < workers) {
		j := s.waiting[0]
		j.work, s.waiting = j.work+s.work, s.waiting[1:]
		heap.Push(&s.running, j)
	}

	s.speed = s.faults.factor(Freeze, s.at)
	if crowd := float64(len(s.running)) / workers; config.SharedCores && crowd > 1 {
		s.speed /= crowd * (1 + config.Thrash*(crowd-1))
	}
	if len(s.running) == 0 || s.stopped {
		return
	}
	wait := min(s.faults.nextChange(s.at)-s.at, check.MaxDuration)
	if left := (s.running[0].work - s.work) / s.speed; left < float64(wait) {
		wait = max(time.Duration(math.Ceil(left)), 1)
	}
	s.timer.Reset(wait)
}

// stop drops the work that is left.
func (s *server) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	s.timer.Stop()
}

// jobHeap orders jobs by when they end.
type jobHeap []*job

func (h jobHeap) Len() int           { return len(h) }
func (h jobHeap) Less(i, j int) bool { return h[i].work < h[j].work }
func (h jobHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *jobHeap) Push(j any)        { *h = append(*h, j.(*job)) }

func (h *jobHeap) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	*h = (*h)[:last]
	return j
}
