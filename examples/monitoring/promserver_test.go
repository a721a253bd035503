package main

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// These are links, because go test keeps a cached result when a file outside
	// the module changes.
	monitoring, docs = "testdata/monitoring/", "testdata/docs/"
	// A real server takes real time. A test only waits this long if it is failing.
	patience, tick = time.Minute, 50 * time.Millisecond
)

// program finds name on PATH, or else ends the test.
func program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("HOLDFAST_REQUIRE_SERVERS") != "1" {
		t.Skipf("%s is not installed; Debian's package prometheus has it", name)
	}
	require.NoError(t, err, "HOLDFAST_REQUIRE_SERVERS is 1")
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// promServer is a real Prometheus on loopback.
type promServer struct{ url string }

// startPrometheus runs the shipped configuration, sped up and aimed at the targets.
func startPrometheus(t *testing.T, targets ...string) *promServer {
	t.Helper()
	path, dir := program(t, "prometheus"), t.TempDir()
	target := strings.Join(targets, `", "`)
	config := strings.NewReplacer("127.0.0.1:9464", target, "15s", "1s").Replace(read(t, monitoring+"prometheus.yml"))
	require.Contains(t, config, target)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(read(t, monitoring+"alerts.yml")), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)

	cmd := exec.CommandContext(t.Context(), path,
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	cmd.Dir, cmd.Stderr = dir, log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		assert.NoError(t, log.Close())
		if t.Failed() {
			t.Log(read(t, log.Name()))
		}
	})

	listening := regexp.MustCompile(`msg="Listening on".* address=(127\.0\.0\.1:\d+)`)
	var p promServer
	await(t, "Prometheus to be ready", func() bool {
		m := listening.FindStringSubmatch(read(t, log.Name()))
		if m == nil {
			return false
		}
		p.url = "http://" + m[1]
		status, _, err := get(t.Context(), p.url+"/-/ready")
		return err == nil && status == http.StatusOK
	})
	return &p
}

// await polls on the test's goroutine, so that done may end the test.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(tick) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (p *promServer) api(t *testing.T, path string, params url.Values, data any) {
	t.Helper()
	status, body, err := get(t.Context(), p.url+"/api/v1/"+path+"?"+params.Encode())
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status, "%v: %s", params, body)
	require.NoError(t, json.Unmarshal(body, &struct{ Data any }{data}))
}

type sample struct {
	labels map[string]string
	value  float64
}

func (p *promServer) query(t *testing.T, expr string) []sample {
	t.Helper()
	var data struct {
		Result []struct {
			Metric map[string]string
			Value  [2]json.RawMessage // the time, and the value as a string
		}
	}
	p.api(t, "query", url.Values{"query": {expr}}, &data)
	var samples []sample
	for _, r := range data.Result {
		value, err := strconv.ParseFloat(strings.Trim(string(r.Value[1]), `"`), 64)
		require.NoError(t, err)
		samples = append(samples, sample{r.Metric, value})
	}
	return samples
}

func (p *promServer) total(t *testing.T, expr string) (sum float64) {
	t.Helper()
	for _, s := range p.query(t, expr) {
		sum += s.value
	}
	return sum
}

type rule struct {
	Name, Type, Query, State, Health, LastError string
	LastEvaluation                              time.Time
}

// rules returns every rule, once each has been evaluated since the call.
func (p *promServer) rules(t *testing.T) (rules []rule) {
	t.Helper()
	// A round that began before the call may end after it, so wait for two.
	for range 2 {
		since := time.Now()
		await(t, "the rules to be evaluated", func() bool {
			var data struct{ Groups []struct{ Rules []rule } }
			p.api(t, "rules", nil, &data)
			rules = nil
			for _, g := range data.Groups {
				for _, r := range g.Rules {
					if !r.LastEvaluation.After(since) {
						return false
					}
					rules = append(rules, r)
				}
			}
			return len(rules) > 0
		})
	}
	return rules
}
