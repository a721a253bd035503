package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/stack"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/telemetry"
)

// The events of endpoints that come from DNS. Their Key is the name that was looked up.
const (
	// OnLookupFailed follows the first lookup in a row that fails or finds nothing. It is Warning.
	OnLookupFailed = "OnLookupFailed"
	// OnAddressesChanged follows a lookup that finds other records than the last, or finds some again. It is Information.
	OnAddressesChanged = "OnAddressesChanged"
)

const (
	defaultRefresh = 5 * time.Second
	// lookupTimeout leaves a changed file the time to take effect.
	lookupTimeout = 1500 * time.Millisecond
	// patientLookupTimeout outlasts a lost packet, for lookups that no changed file waits for.
	patientLookupTimeout = 10 * time.Second
	// maxQueries bounds the names of a file, which are all looked up at once.
	maxQueries = 1_000
)

// Resolver has the registry look up its endpoints with r, in place of [net.DefaultResolver].
func Resolver(r *net.Resolver) Entry {
	return Entry{"resolver", "dns", func(registry *Registry) error {
		registry.addresses.resolver = r
		return nil
	}}
}

// recordType is what an entry asks DNS for. It is empty for an entry that stands for itself.
type recordType string

const addressRecords, serviceRecords recordType = "addresses", "srv"

type query struct {
	records recordType
	host    string
}

// record is an address, or the target of an SRV record.
type record struct {
	host, port       string
	priority, weight int
}

// url reads the entry's name, which is a URL, or a host with an optional port.
func (e *endpointOptions) url() (u *url.URL, bare bool, err error) {
	if strings.Contains(e.Name, "://") {
		u, err = url.Parse(e.Name)
		return u, false, err
	}
	u, err = url.Parse("//" + e.Name)
	return u, true, err
}

// query returns false for an entry that asks nothing of DNS, or has no name to ask about.
func (e *endpointOptions) query() (query, bool) {
	if e.Resolve == "" {
		return query{}, false
	}
	u, _, err := e.url()
	if err != nil {
		return query{}, false
	}
	_, notAddress := netip.ParseAddr(u.Hostname())
	return query{e.Resolve, u.Hostname()}, u.Hostname() != "" && notAddress != nil
}

// at returns the entry's endpoints, given its records, which are in the order of their priorities.
func (e *endpointOptions) at(records []record) (list []balancer.Endpoint) {
	u, bare, _ := e.url()
	port, found := u.Port(), e.Endpoint
	for i, r := range records {
		u.Host = strings.TrimSuffix(net.JoinHostPort(r.host, cmp.Or(r.port, port)), ":")
		found.Name = u.String()
		if bare {
			found.Name = strings.TrimPrefix(found.Name, "//")
		}
		if i > 0 && r.priority != records[i-1].priority {
			found.Tier++
		}
		if e.Weight != balancer.ZeroWeight {
			found.Weight = min(max(e.Weight, 1), math.MaxInt16) * max(r.weight, 1)
		}
		list = append(list, found)
	}
	return list
}

// withHost returns the entry for one of its addresses, which is still called by the entry's name.
func (e *endpointOptions) withHost() endpointOptions {
	named := *e
	if u, _, _ := e.url(); e.Resolve == addressRecords && e.Headers["Host"] == nil {
		named.Headers = Headers{"Host": {u.Host}}
		maps.Copy(named.Headers, e.Headers)
	}
	return named
}

// queriesOf returns the queries of some pipelines, each with the time between its lookups.
func queriesOf(pipelines map[string][]step) map[query]time.Duration {
	queries := make(map[query]time.Duration)
	for _, steps := range pipelines {
		for i := range steps {
			_, pool := steps[i].pool()
			for j := 0; pool != nil && j < len(pool.Endpoints); j++ {
				if q, resolves := pool.Endpoints[j].query(); resolves {
					refresh := cmp.Or(pool.Endpoints[j].Refresh, defaultRefresh)
					queries[q] = min(cmp.Or(queries[q], refresh), refresh)
				}
			}
		}
	}
	return queries
}

// asks reports whether the pool of s has endpoints from q.
func (s *step) asks(q query) bool {
	_, pool := s.pool()
	return pool != nil && slices.ContainsFunc(pool.Endpoints, func(e endpointOptions) bool {
		own, resolves := e.query()
		return resolves && own == q
	})
}

// addresses has the last good answer to each query.
type addresses struct {
	resolver *net.Resolver // nil is the default one

	mu      sync.Mutex
	answers map[query]answer
}

type answer struct {
	records []record
	asked   time.Time
	asking  bool
	failed  bool // stays set until a refresh has told of the recovery
}

func (a *addresses) of(q query) []record {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.answers[q].records
}

// claim reports whether q is due, and if so keeps it from being due until its lookup has ended.
func (a *addresses) claim(q query, refresh time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	last := a.answers[q]
	if last.failed {
		refresh = min(refresh, time.Second)
	}
	if last.asking || !last.asked.IsZero() && time.Since(last.asked) < refresh {
		return false
	}
	last.asking, last.asked = true, time.Now()
	a.answers[q] = last
	return true
}

// keepOnly forgets the answers to other queries.
func (a *addresses) keepOnly(queries map[query]time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.answers, func(q query, _ answer) bool { return queries[q] == 0 })
}

// lookUp asks DNS, and returns the event to report, or false if nothing has changed. A load may yet be refused, so
// it leaves a recovery to the next refresh, which is due at once and gives the pools in force their records.
func (a *addresses) lookUp(ctx context.Context, q query, timeout time.Duration, forLoad bool) (e telemetry.Event, changed bool) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	records, err := a.ask(limited, q, a.of(q))
	a.mu.Lock()
	defer a.mu.Unlock()
	last := a.answers[q]
	next := answer{records: last.records, asked: last.asked, failed: err != nil}
	e = telemetry.Event{Name: OnAddressesChanged, Class: telemetry.ClassChange, Key: q.host, Attrs: []slog.Attr{slog.String("dns.question.name", q.host)}}
	if err == nil {
		next.records = records
		e.Reason = fmt.Sprintf("the records of %s now number %d", q.host, len(records))
	} else {
		e.Name, e.Severity, e.Err = OnLookupFailed, telemetry.Warning, err
		e.Reason = fmt.Sprintf("%s did not resolve, so its last good records stay, which number %d", q.host, len(last.records))
	}
	if forLoad && last.failed && err == nil {
		next.failed, next.asked = true, time.Time{}
	}
	a.answers[q] = next
	return e, ctx.Err() == nil && (next.failed != last.failed || !slices.Equal(next.records, last.records))
}

// ask fails if a lookup of one family of addresses does, and the last answer had that family.
func (a *addresses) ask(ctx context.Context, q query, last []record) (records []record, err error) {
	resolver := cmp.Or(a.resolver, net.DefaultResolver)
	if q.records == addressRecords {
		for _, network := range []string{"ip4", "ip6"} {
			found, failure := resolver.LookupNetIP(ctx, network, q.host)
			had := slices.ContainsFunc(last, func(r record) bool { return strings.Contains(r.host, ":") == (network == "ip6") })
			if dns, ok := errors.AsType[*net.DNSError](failure); ok && !dns.IsNotFound && had {
				return nil, failure
			}
			for _, address := range found {
				records = append(records, record{host: address.Unmap().String()})
			}
			err = cmp.Or(err, failure)
		}
	} else {
		var found []*net.SRV
		_, found, err = resolver.LookupSRV(ctx, "", "", q.host)
		for _, s := range found {
			if host := strings.TrimSuffix(s.Target, "."); host != "" { // A lone dot says that there is no such service.
				records = append(records, record{host, strconv.Itoa(int(s.Port)), int(s.Priority), int(s.Weight)})
			}
		}
	}
	if len(records) == 0 {
		return nil, cmp.Or(err, errors.New("the answer is empty"))
	}
	// A server may shuffle its records, which is no change.
	slices.SortFunc(records, func(a, b record) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.host, b.host), cmp.Compare(a.port, b.port))
	})
	return records[:min(len(records), stack.MaxEndpoints)], nil
}

// lookUpNew asks about the queries that are new or have failed, and returns the events of those that failed.
func (a *addresses) lookUpNew(ctx context.Context, queries map[query]time.Duration, timeout time.Duration) (failures []telemetry.Event) {
	var (
		wg sync.WaitGroup
		mu sync.Mutex
	)
	for q := range queries {
		if due := a.claim(q, math.MaxInt64); due {
			wg.Go(func() {
				if e, changed := a.lookUp(ctx, q, timeout, true); changed && e.Err != nil {
					mu.Lock()
					defer mu.Unlock()
					failures = append(failures, e)
				}
			})
		}
	}
	wg.Wait()
	return failures
}

// refresh looks q up, and gives the pools what it finds.
func (r *Registry) refresh(ctx context.Context, q query) {
	e, changed := r.addresses.lookUp(ctx, q, patientLookupTimeout, false)
	if !changed {
		return
	}
	r.mu.Lock() // A load that is under way may be making a pool from the last answer.
	for _, l := range r.committed.pipelines {
		for i := range l.steps {
			if p := l.steps[i].state.pool; p != nil && l.steps[i].asks(q) {
				_ = p.change(func() {}) // The file's options are valid, and gather lets no name in twice.
			}
		}
	}
	r.mu.Unlock()
	r.reportOwn(ctx, e)
	r.applyHolds(ctx, nil)
}

// errUnresolved is matched by the error of a load that may succeed later, with no change to the file.
var errUnresolved = errors.New("would have no endpoints, as no name of its pool resolves")

// requireResolved refuses a plan that would take all its endpoints from a pipeline that has some, as a misspelt name would.
func (a *addresses) requireResolved(p plan, old *File) error {
	wasServedBy, formerName := make(map[string]string), make(map[string]string)
	for _, c := range old.clients {
		wasServedBy[c.Pattern] = c.Pipeline
	}
	for _, c := range p.clients {
		formerName[c.Pipeline] = cmp.Or(formerName[c.Pipeline], wasServedBy[c.Pattern])
	}
	for _, name := range slices.Sorted(maps.Keys(p.pipelines)) {
		before, _, _ := innermostPool(old.steps(cmp.Or(formerName[name], name)))
		_, _, opts := innermostPool(p.pipelines[name])
		if before == nil || opts == nil || len(opts.Endpoints) == 0 || len(before.state.pool.Endpoints()) == 0 || len(before.state.pool.fedEndpoints()) > 0 {
			continue
		}
		if !slices.ContainsFunc(opts.Endpoints, func(e endpointOptions) bool {
			q, resolves := e.query()
			return !resolves || len(a.of(q)) > 0
		}) {
			return fmt.Errorf("registry: the pipeline %q %w", name, errUnresolved)
		}
	}
	return nil
}
