package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/balancer"
)

func TestGatewayIsSmall(t *testing.T) {
	source := readFile(t, "main.go")
	assert.Less(t, strings.Count(source, "\n"), 30)
	assert.Equal(t, 1, strings.Count(source, `"github.com/`))
}

func TestFileHasNoWarnings(t *testing.T) {
	assert.Empty(t, check(t, readFile(t, "holdfast.yaml")).Warnings)
}

func check(t *testing.T, file string) registry.Report {
	t.Helper()
	r, err := registry.New(pipeline.Options{})
	require.NoError(t, err)
	report, err := r.Check(strings.NewReader(file), registry.CheckOptions{})
	require.NoError(t, err)
	return report
}

func TestEveryPathReachesABackendAndNoneThePage(t *testing.T) {
	g := startGateway(t)
	for path, backend := range map[string]string{
		"/users/ann": "users", "/orders/1?all": "orders", "/": "site", "/debug/holdfast": "site",
		"/users": "site", "//users/ann": "users", "/users/../orders/1": "orders",
	} {
		assert.Equal(t, backend, g.get(path).body, path)
	}
	assert.Equal(t, http.StatusOK, g.send(read, "http://"+g.page, "").status)
}

func TestSignalLetsARequestFinish(t *testing.T) {
	g := startGateway(t)
	arrived, release := make(chan struct{}, len(g.users)), make(chan struct{})
	finish := sync.OnceFunc(func() { close(release) })
	defer finish()
	for _, r := range g.users {
		r.trap.Store(&trap{read, func(string) { arrived <- struct{}{}; <-release }})
	}
	answered := make(chan result, 1)
	go func() { answered <- g.get("/users/ann") }()
	await(t, "the request to arrive", func() bool { return len(arrived) > 0 })

	require.NoError(t, g.process.Process.Signal(syscall.SIGTERM))
	await(t, "the port to close", func() bool { return !listens(t, g.addr) })
	finish()
	assert.Equal(t, "users", (<-answered).body)
	select {
	case <-g.exited:
	case <-time.After(patience):
		t.Error("The gateway did not exit.")
	}
}

// Every read and every write with an idempotency key succeeds, and no write runs twice. One kind of request cannot be
// saved: a POST with no key that was sent to a replica as it died. It may have run, so it gets a 502 and is not sent again.
func TestGatewayUnderLoadAndChange(t *testing.T) {
	g := startGateway(t)
	stop := g.startLoad(t)
	var (
		d  death
		wg sync.WaitGroup
	)
	wg.Go(func() { t.Run("file", g.editFile) })
	wg.Go(func() { t.Run("replicas", func(t *testing.T) { d = g.killReplica(t); g.changeDNS(t) }) })
	wg.Wait()
	results := stop()

	var unknown []string
	for _, r := range results {
		require.NoError(t, r.err, r.name)
		if r.kind == plainWrite && r.status == http.StatusBadGateway && d.overlaps(r) {
			unknown = append(unknown, r.name)
			require.LessOrEqual(t, g.ledger.runsOf(r.name), 1, r.name)
			continue
		}
		require.Equal(t, http.StatusOK, r.status, "%s %s", r.kind, r.name)
		require.True(t, strings.HasPrefix(r.name, "/"+r.body+"/"), "%s reached %s", r.name, r.body)
		require.Contains(t, []string{"", "in place", "renamed"}, r.edit, "A bad file was applied.")
		if r.kind != read {
			require.Equal(t, 1, g.ledger.runsOf(r.name), "runs of %s %s", r.kind, r.name)
		}
	}
	assert.Contains(t, unknown, d.write)
	assert.Equal(t, 1, g.ledger.runsOf(d.write))
	t.Logf("Of %d requests, %d were POSTs with no key whose answer died with the replica.", len(results), len(unknown))
}

// startLoad sends each kind of request to each backend until stop is called.
func (g *gateway) startLoad(t *testing.T) (stop func() []result) {
	ctx, cancel := context.WithCancel(t.Context())
	backends := []string{"users", "users", "orders", "site"}
	kinds := []kind{read, keyedWrite, plainWrite}
	results := make([][]result, len(backends)*len(kinds))
	gap := 20 * time.Millisecond
	if testing.Short() {
		gap *= 4
	}
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() {
			for pace := time.Tick(gap); ctx.Err() == nil; <-pace {
				name := fmt.Sprintf("/%s/%d/%d", backends[i/len(kinds)], i, len(results[i]))
				results[i] = append(results[i], g.send(kinds[i%len(kinds)], "http://"+g.addr+name, name))
			}
		})
	}
	return func() []result {
		cancel()
		wg.Wait()
		return slices.Concat(results...)
	}
}

// death lasts from the end of a replica until the gateway has ejected it. Until then, a write may be sent on a connection that has just closed.
type death struct {
	start, end time.Time
	write      string // the POST that it had run and not yet answered
}

func (d death) overlaps(r result) bool {
	return strings.HasPrefix(r.name, "/users/") && r.end.After(d.start) && r.start.Before(d.end)
}

// killReplica loses the answer to a request of each kind, and ends a replica with the last. DNS still lists it.
func (g *gateway) killReplica(t *testing.T) (d death) {
	victim := g.users[0]
	victim.breakNext(t, read, func() {})
	victim.breakNext(t, keyedWrite, func() {})
	g.awaitEvent(t, balancer.OnEndpointEjected, func() {
		d.write = victim.breakNext(t, plainWrite, func() { d.start = time.Now(); victim.die() })
	})
	d.end = time.Now()
	return d
}

func (g *gateway) changeDNS(t *testing.T) {
	leaving, staying, added := g.users[1], g.users[2], g.users[3]
	awaitCalls := func(r *replica, n int64) {
		want := r.calls.Load() + n
		await(t, "calls to "+r.addr, func() bool { return r.calls.Load() >= want })
	}
	for _, code := range []dnsmessage.RCode{dnsmessage.RCodeServerFailure, dnsmessage.RCodeSuccess, dnsmessage.RCodeNameError} {
		var empty *answer
		g.awaitEvent(t, registry.OnLookupFailed, func() { empty = g.dns.set(code) })
		asked := empty.asked.Load()
		await(t, "another lookup", func() bool { return empty.asked.Load() > asked })
		awaitCalls(leaving, 5)
		awaitCalls(staying, 5)
		g.awaitEvent(t, registry.OnAddressesChanged, func() { g.dns.set(dnsmessage.RCodeSuccess, g.users[:3]...) })
	}

	assert.Zero(t, added.calls.Load())
	g.awaitEvent(t, registry.OnAddressesChanged, func() { g.dns.set(dnsmessage.RCodeSuccess, staying, added) })
	awaitCalls(added, 5)
	await(t, "the replica that left to get no calls", func() bool {
		before := leaving.calls.Load()
		for range 50 {
			g.get("/users/ann")
		}
		return leaving.calls.Load() == before
	})
}

func (g *gateway) editFile(t *testing.T) {
	// Each edit sets a header, which tells what file served a request.
	edited := func(name string) string {
		return strings.NewReplacer("share_credentials:", "headers: {X-Edit: "+name+"}, share_credentials:", "attempt_timeout: 5s", "attempt_timeout: 8s").Replace(g.file)
	}
	edit := func(event, inForce string, change func()) {
		g.awaitEvent(t, event, change)
		assert.Equal(t, inForce, g.get("/orders/1").edit)
	}
	edit(registry.OnReload, "in place", func() { writeFile(t, g.path, edited("in place")) })
	edit(registry.OnReloadFailed, "in place", func() {
		writeFile(t, g.path, strings.Replace(edited("invalid"), "pipeline: site", "pipeline: none", 1))
	})

	// This half is a valid file, which would lose the requests to two backends.
	half, _, _ := strings.Cut(edited("half"), "  shop/orders/:")
	check(t, half)
	writer, err := os.OpenFile(g.path, os.O_WRONLY|os.O_TRUNC, 0)
	require.NoError(t, err)
	defer func() { _ = writer.Close() }()
	edit(registry.OnReloadFailed, "in place", func() {
		_, err := writer.WriteString(half)
		require.NoError(t, err)
	})

	edit(registry.OnReloadFailed, "in place", func() { require.NoError(t, os.Remove(g.path)) })
	edit(registry.OnReload, "renamed", func() {
		writeFile(t, g.path+".new", edited("renamed"))
		require.NoError(t, os.Rename(g.path+".new", g.path))
	})
}
