package registry_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/telemetry"
)

// resourceRecord is one of RFC 1035, section 4.1.3, with no name.
type resourceRecord struct {
	kind uint16
	data []byte
}

func address(text string) resourceRecord {
	if a := netip.MustParseAddr(text); a.Is6() {
		return resourceRecord{28, a.AsSlice()}
	}
	return resourceRecord{1, netip.MustParseAddr(text).AsSlice()}
}

func srv(priority, weight, port uint16, target string) resourceRecord {
	data, _ := binary.Append(nil, binary.BigEndian, []uint16{priority, weight, port})
	for label := range strings.SplitSeq(target+".", ".") {
		data = append(append(data, byte(len(label))), label...)
	}
	return resourceRecord{33, data}
}

// nameServer answers every name that begins with "users" with its records, and fails while they, or the data of the one asked for, are nil.
type nameServer struct {
	records atomic.Pointer[[]resourceRecord]
}

func (s *nameServer) set(records ...resourceRecord) { s.records.Store(&records) }

func (s *nameServer) answer(query []byte) []byte {
	const header, serverFailure, noSuchName = 12, 2, 3
	end := header + slices.Index(query[header:], 0) + 5
	reply, records := slices.Clone(query[:end]), *s.records.Load()
	copy(reply[2:], []byte{0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0})
	switch {
	case records == nil:
		reply[3] |= serverFailure
	case !strings.HasPrefix(string(query[header+1:]), "users"):
		reply[3], records = reply[3]|noSuchName, nil
	}
	for _, r := range records {
		switch {
		case r.kind != binary.BigEndian.Uint16(query[end-4:]):
		case r.data == nil:
			reply[3] |= serverFailure
		default:
			reply[7]++
			reply, _ = binary.Append(reply, binary.BigEndian, []uint16{0xC000 | header, r.kind, 1, 0, 30, uint16(len(r.data))})
			reply = append(reply, r.data...)
		}
	}
	return reply
}

// resolving returns a registry whose lookups all go to a name server on loopback.
func resolving(t *testing.T, records ...resourceRecord) (*registry.Registry, *nameServer, *pipelinetest.Recorder) {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	require.NoError(t, err)
	s, events := new(nameServer), new(pipelinetest.Recorder)
	s.set(records...)
	r := newRegistry(t, pipeline.Options{Listeners: []telemetry.Listener{events}}, registry.Resolver(&net.Resolver{
		PreferGo: true,
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "udp", conn.LocalAddr().String())
		},
	}))
	var wg sync.WaitGroup
	wg.Go(func() {
		for query := make([]byte, 512); ; {
			n, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(s.answer(query[:n]), from)
		}
	})
	wg.Go(func() { r.Follow(t.Context(), "") })
	t.Cleanup(func() {
		_ = conn.Close()
		wg.Wait()
	})
	return r, s, events
}

// endpoints lists those of the first pipeline that are not drained.
func endpoints(r *registry.Registry) (names []string) {
	for _, s := range r.Snapshot().Pipelines[0].Layers[0].States {
		if s.Kind == "endpoint" && s.Hold == nil {
			names = append(names, s.Key)
		}
	}
	return slices.Sorted(slices.Values(names))
}

func TestEndpointsFollowDNSAndOutlastItsFailures(t *testing.T) {
	t.Parallel()
	r, dns, events := resolving(t, address("10.0.0.1"), address("fd00::1"))
	load(t, r, `balancer: {endpoints: [{name: "https://users.test:8443/v1", resolve: addresses, refresh: 1s, headers: {X-Zone: a}}]}`)
	first := []string{"https://10.0.0.1:8443/v1", "https://[fd00::1]:8443/v1"}
	assert.Equal(t, first, endpoints(r), "as soon as it has loaded")
	assert.EqualValues(t, map[string][]string{"Host": {"users.test:8443"}, "X-Zone": {"a"}}, r.File().Headers("p", first[1]))

	await := func(event string, n int) {
		require.Eventually(t, func() bool { return len(events.Named(event)) == n }, time.Minute, 10*time.Millisecond, event)
	}
	for i, bad := range [][]resourceRecord{{{kind: 1}, address("fd00::2")}, nil, {}} {
		before, next := endpoints(r), fmt.Sprint("10.0.1.", i)
		dns.set(bad...)
		await(registry.OnLookupFailed, i+1)
		assert.Equal(t, before, endpoints(r))
		dns.set(address(next))
		await(registry.OnAddressesChanged, i+1)
		assert.Equal(t, []string{"https://" + next + ":8443/v1"}, endpoints(r))
	}

	require.ErrorContains(t, r.Load(t.Context(), file(`balancer: {endpoints: [{name: "https://misspelt.test", resolve: addresses}]}`)), "would have no endpoints")
	assert.Equal(t, []string{"https://10.0.1.2:8443/v1"}, endpoints(r))
}

func TestAServiceIsNotMovedToANameThatDoesNotResolve(t *testing.T) {
	t.Parallel()
	r, _, _ := resolving(t, address("10.0.0.1"))
	const text = `{version: 1, clients: {users/: {pipeline: %s}}, pipelines: {%[1]s: [balancer: {endpoints: [{name: "http://%[1]s.test", resolve: addresses}]}]}}`
	require.NoError(t, r.Load(t.Context(), fmt.Appendf(nil, text, "users")))
	require.ErrorContains(t, r.Load(t.Context(), fmt.Appendf(nil, text, "misspelt")), "would have no endpoints")
}

func TestSRVRecordsGivePortsTiersAndWeights(t *testing.T) {
	t.Parallel()
	r, _, _ := resolving(t, srv(20, 0, 82, "c.test"), srv(10, 9, 80, "a.test"), srv(10, 1, 81, "b.test"))
	load(t, r, `balancer: {endpoints: [{name: users.test, resolve: srv}]}`)
	assert.Equal(t, []string{"a.test:80", "b.test:81", "c.test:82"}, endpoints(r))
	p, got := get[string](t, r), map[string]int{}
	for range 1000 {
		name, err := p.Execute(t.Context(), func(ctx context.Context) (string, error) { return balancer.Chosen(ctx), nil })
		require.NoError(t, err)
		got[name]++
	}
	assert.InDelta(t, 900, got["a.test:80"], 80)
	assert.Zero(t, got["c.test:82"])
}

func TestADrainedEntryDrainsEachAddressThatItGets(t *testing.T) {
	t.Parallel()
	r, dns, events := resolving(t, address("10.0.0.1"))
	require.NoError(t, r.Load(t.Context(), []byte(`version: 1
pipelines: {p: [balancer: {endpoints: [{name: "users.test:80", resolve: addresses, refresh: 1s}, {name: spare}]}]}
holds: [{action: drain, pipeline: p, key: "users.test:80", until: 2100-01-01T00:00:00Z, note: moving}]`)))
	assert.Equal(t, []string{"spare"}, endpoints(r))
	dns.set(address("10.0.0.2"))
	require.Eventually(t, func() bool { return len(events.Named(telemetry.OnHoldStarted)) == 2 }, time.Minute, 10*time.Millisecond)
	assert.Equal(t, []string{"spare"}, endpoints(r))
}

func TestARecoveryThatARefusedLoadFindsReachesThePool(t *testing.T) {
	t.Parallel()
	r, dns, events := resolving(t, address("10.0.0.1"))
	const pool = `{name: "https://users.test", resolve: addresses, refresh: 1s}`
	load(t, r, `balancer: {endpoints: [`+pool+`]}`)
	dns.set()
	require.Eventually(t, func() bool { return len(events.Named(registry.OnLookupFailed)) == 1 }, time.Minute, 10*time.Millisecond)
	dns.set(address("10.0.0.2"))
	require.Eventually(t, func() bool {
		assert.Error(t, r.Load(t.Context(), file(`balancer: {consecutive_failures: -1, endpoints: [`+pool+`]}`)))
		return len(events.Named(registry.OnAddressesChanged)) == 1
	}, 20*time.Second, 20*time.Millisecond)
	assert.Equal(t, []string{"https://10.0.0.2"}, endpoints(r))
}
