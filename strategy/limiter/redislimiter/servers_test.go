package redislimiter_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, 2*patient, 10*time.Millisecond, what)
}

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// startTLS starts a server that speaks only TLS, and returns what trusts it.
func startTLS(t *testing.T) (*server, *tls.Config) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(certPEM))

	return startWith(t, func(port string) []string {
		return []string{
			"--port", "0", "--tls-port", port, "--tls-auth-clients", "no", "--tls-cert-file", writeFile(t, certPEM),
			"--tls-key-file", writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		}
	}), &tls.Config{RootCAs: roots}
}

func awaitSync(t *testing.T, replica *server) {
	t.Helper()
	c := replica.client()
	await(t, "the replica's first copy", func() bool {
		return strings.Contains(c.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
}

// awaitWrites waits until the replica of master has all that was written.
func awaitWrites(t *testing.T, master *server, key string) {
	t.Helper()
	c := master.client().Conn()
	defer func() { _ = c.Close() }()
	require.NoError(t, c.Expire(t.Context(), key, time.Hour).Err()) // WAIT covers the writes up to this one.
	require.EqualValues(t, 1, c.Wait(t.Context(), 1, patient).Val())
}

func isMaster(t *testing.T, c *redis.Client) bool {
	return strings.Contains(c.Info(t.Context(), "replication").Val(), "role:master")
}

// cluster has three masters, and a replica of the first.
type cluster struct {
	t       *testing.T
	nodes   []*server
	admins  []*redis.Client
	ids     []string
	replica int
}

const slotsEach = 5462

// startCluster returns a cluster that suspects no node for minutes, so that a stall
// of the machine starts no failover.
func startCluster(t *testing.T) *cluster {
	t.Helper()
	ctx, c := t.Context(), &cluster{t: t, replica: 3}
	for i := range 4 {
		bus := freePort(t)
		s := startServer(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "300000",
			"--cluster-require-full-coverage", "no", "--cluster-replica-validity-factor", "0")
		admin := s.client()
		require.NoError(t, admin.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		if i != c.replica {
			require.NoError(t, admin.ClusterAddSlotsRange(ctx, i*slotsEach, min((i+1)*slotsEach, 16384)-1).Err())
		}
		for _, other := range c.admins {
			require.NoError(t, other.Do(ctx, "cluster", "meet", "127.0.0.1", s.port, bus).Err())
		}
		c.nodes, c.admins, c.ids = append(c.nodes, s), append(c.admins, admin), append(c.ids, admin.ClusterMyID(ctx).Val())
	}
	await(t, "a replica", func() bool { return c.admins[c.replica].ClusterReplicate(ctx, c.ids[0]).Err() == nil })
	awaitSync(t, c.nodes[c.replica])
	for _, admin := range c.admins {
		await(t, "agreement", func() bool {
			info := admin.ClusterInfo(ctx).Val()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384") &&
				strings.Contains(admin.ClusterNodes(ctx).Val(), "slave "+c.ids[0])
		})
	}
	return c
}

func (c *cluster) options() *redis.ClusterOptions {
	return &redis.ClusterOptions{Addrs: []string{c.nodes[1].addr}, ReadTimeout: patient}
}

// tenantOn returns a tenant of the name "api" that a master holds, and its slot.
func (c *cluster) tenantOn(master int) (name string, slot int) {
	for i := 0; ; i++ {
		slot, err := c.admins[1].ClusterKeySlot(c.t.Context(), fmt.Sprint(apiPrefix, i)).Result()
		require.NoError(c.t, err)
		if int(slot)/slotsEach == master {
			return fmt.Sprint(i), int(slot)
		}
	}
}

// watched is a master and a replica under one Sentinel, which calls them "main".
type watched struct{ master, replica, sentinel *server }

// startWatched returns servers whose Sentinel suspects none for minutes.
func startWatched(t *testing.T) watched {
	t.Helper()
	w := watched{master: startServer(t)}
	w.replica = startServer(t, "--replicaof", "127.0.0.1", w.master.port)
	awaitSync(t, w.replica)
	config := "sentinel monitor main 127.0.0.1 " + w.master.port + " 1\n" +
		"sentinel down-after-milliseconds main 300000\nsentinel failover-timeout main 5000\n"
	w.sentinel = startWith(t, func(port string) []string {
		return []string{writeFile(t, []byte(config)), "--sentinel", "--port", port}
	})
	admin := redis.NewSentinelClient(&redis.Options{Addr: w.sentinel.addr})
	defer func() { _ = admin.Close() }()
	await(t, "the Sentinel's sight of the replica", func() bool {
		replicas := admin.Replicas(t.Context(), "main").Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
	return w
}

func (w watched) options() *redis.FailoverOptions {
	return &redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{w.sentinel.addr}, ReadTimeout: patient}
}
