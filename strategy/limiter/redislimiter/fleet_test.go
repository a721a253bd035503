package redislimiter_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
)

const (
	fleetRate  = 200
	fleetBurst = 400 // holds the tokens of a 2 s stall of the machine
	fleetRun   = 10 * time.Second
	memberEnv  = "HOLDFAST_TEST_MEMBER"
)

// tally is what one process saw. Times are in Unix microseconds.
type tally struct {
	Admitted                 int
	FirstSent, FirstAnswered int64
	LastSent, LastAnswered   int64
	Outages                  []string
}

func TestMain(m *testing.M) {
	role, addr, ok := strings.Cut(os.Getenv(memberEnv), " ")
	if !ok {
		m.Run()
		return
	}
	var report any
	if role == "calls" {
		report = member(addr)
	} else {
		report = meteredMember(addr, role == "queued")
	}
	if err := json.NewEncoder(os.Stdout).Encode(report); err != nil {
		os.Exit(1)
	}
}

// runFleet runs four processes in the given role, and returns their reports.
func runFleet[Report any](t *testing.T, role string) (reports [4]Report) {
	t.Helper()
	s := startServer(t)
	self, err := os.Executable()
	require.NoError(t, err)
	var cmds [4]*exec.Cmd
	var outputs [4]bytes.Buffer
	for i := range cmds {
		cmds[i] = exec.CommandContext(t.Context(), self)
		cmds[i].Env, cmds[i].Stdout, cmds[i].Stderr = append(os.Environ(), memberEnv+"="+role+" "+s.addr), &outputs[i], os.Stderr
		require.NoError(t, cmds[i].Start())
	}
	for i, cmd := range cmds {
		require.NoError(t, cmd.Wait())
		require.NoError(t, json.NewDecoder(&outputs[i]).Decode(&reports[i]))
	}
	return reports
}

// member calls far above the limit, and ends on a refusal, which shows an empty bucket.
func member(addr string) (t tally) {
	o := hourly(redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: patient}), fleetRate)
	o.Period, o.Burst = time.Second, fleetBurst
	r := newRig(o)
	for {
		t.LastSent = time.Now().UnixMicro()
		err := r.call(context.Background())
		t.LastAnswered = time.Now().UnixMicro()
		if t.FirstSent == 0 {
			t.FirstSent, t.FirstAnswered = t.LastSent, t.LastAnswered
		}
		ran := time.Duration(t.LastSent-t.FirstAnswered) * time.Microsecond
		if err == nil {
			t.Admitted++
		}
		if err != nil && ran >= fleetRun || ran >= patient {
			t.Outages = r.names()
			return t
		}
		if err != nil {
			time.Sleep(2 * time.Millisecond)
		}
	}
}

// The count is compared with the time that the processes in fact ran, so a late
// start or a slow answer on a busy machine does not move it.
func TestFourProcessesAdmitTheSharedLimitWithin2Percent(t *testing.T) {
	t.Parallel()
	all := tally{FirstSent: math.MaxInt64, FirstAnswered: math.MaxInt64}
	for _, one := range runFleet[tally](t, "calls") {
		assert.Empty(t, one.Outages)
		assert.Greater(t, one.Admitted, 100, "no process is starved")
		all.Admitted += one.Admitted
		all.FirstSent, all.FirstAnswered = min(all.FirstSent, one.FirstSent), min(all.FirstAnswered, one.FirstAnswered)
		all.LastSent, all.LastAnswered = max(all.LastSent, one.LastSent), max(all.LastAnswered, one.LastAnswered)
	}
	// Redis saw the first and the last call at some time between sending and answer.
	shortest, longest := float64(all.LastSent-all.FirstAnswered)/1e6, float64(all.LastAnswered-all.FirstSent)/1e6
	admitted := float64(all.Admitted - fleetBurst)
	t.Logf("%.0f calls beyond the burst in %.3f to %.3f s: %.2f to %.2f a second", admitted, shortest, longest, admitted/longest, admitted/shortest)
	assert.GreaterOrEqual(t, admitted, 0.98*fleetRate*shortest)
	assert.LessOrEqual(t, admitted, 1.02*fleetRate*longest)
}

const (
	quotaRate    = 10_000 // tokens a second
	quotaBurst   = 20_000 // holds the tokens of a 2 s stall of the machine
	quotaCallers = 16     // in each process
	quotaRun     = 25 * time.Second
	quotaWarmUp  = 3 * time.Second // lets the first burst pass
)

// usage is the tokens that one call really used, and its start in Unix microseconds.
type usage struct {
	Tokens int
	At     int64
}

// meteredMember makes calls of 10 to 40 ms that use 10 to 200 tokens and reserve four
// times that. Without a queue, a caller that is refused tries another call 20 ms later.
func meteredMember(addr string, queued bool) (calls []usage) {
	o := metered(redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: patient}), quotaRate, 0)
	o.Period, o.Burst = time.Second, quotaBurst
	if queued {
		o.MaxQueue = 4 * quotaCallers
	}
	r, start := newRig(o), time.Now()
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range quotaCallers {
		wg.Go(func() {
			for time.Since(start) < quotaRun {
				used := 10 + rand.N(191)
				err := pipeline.Run(costing(context.Background(), 4*used), r.p, func(ctx context.Context) error {
					mu.Lock()
					calls = append(calls, usage{used, time.Now().UnixMicro()})
					mu.Unlock()
					time.Sleep(10*time.Millisecond + rand.N(30*time.Millisecond))
					r.Settle(ctx, 4*used, used)
					return nil
				})
				if err != nil {
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
	}
	wg.Wait()
	return calls
}

// The figure is what the callers used, by their own count, while all four processes
// ran. It takes nothing from Redis and makes no allowance for the burst.
func TestFourProcessesHoldATokenQuotaWithin2Percent(t *testing.T) {
	if testing.Short() {
		t.Skip("runs eight processes for 25 seconds")
	}
	t.Parallel()
	for _, role := range []string{"queued", "refused"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			var all []usage
			from, to := int64(0), int64(math.MaxInt64)
			for _, calls := range runFleet[[]usage](t, role) {
				require.Greater(t, len(calls), 100, "no process is starved")
				from, to = max(from, calls[0].At), min(to, calls[len(calls)-1].At)
				all = append(all, calls...)
			}
			from, to = from+quotaWarmUp.Microseconds(), to-time.Second.Microseconds()
			slices.SortFunc(all, func(a, b usage) int { return cmp.Compare(a.At, b.At) })

			// A provider with the same quota would have this many tokens left.
			used, left, lowest, last := 0, float64(quotaBurst), float64(quotaBurst), all[0].At
			for _, u := range all {
				left = min(left+float64(u.At-last)/1e6*quotaRate, quotaBurst) - float64(u.Tokens)
				lowest, last = min(lowest, left), u.At
				if from <= u.At && u.At < to {
					used += u.Tokens
				}
			}
			seconds := float64(to-from) / 1e6
			t.Logf("%.0f tokens a second for %.1f s; the provider never had fewer than %.0f", float64(used)/seconds, seconds, lowest)
			assert.InEpsilon(t, quotaRate, float64(used)/seconds, 0.02)
			assert.GreaterOrEqual(t, lowest, 0.0)
		})
	}
}
