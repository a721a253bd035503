// Command overload puts a real HTTP server whose handler only computes under too much load.
//
// It starts the server as a second process on loopback, measures its capacity, and then
// sends it multiples of that with no limiter, with failsafe-go's and with Holdfast's.
// It fails if Holdfast refuses a request at half the capacity, or keeps less than 80% of
// the capacity beyond it. Run it with make overload, on a quiet machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// settings are those of the flags.
type settings struct {
	work                    time.Duration
	procs                   int
	warm, settle, measure   time.Duration
	limiters, loads, serves string
	rounds                  int
}

func parse(args []string) (s settings, err error) {
	f := flag.NewFlagSet("overload", flag.ContinueOnError)
	f.DurationVar(&s.work, "work", 5*time.Millisecond, "the processor time of a request")
	f.IntVar(&s.procs, "procs", max(runtime.GOMAXPROCS(0)/2, 1), "the server's GOMAXPROCS; leave the load generator some cores")
	f.DurationVar(&s.warm, "warm", 3*time.Second, "the time at half load before each run")
	f.DurationVar(&s.settle, "settle", 5*time.Second, "the time under load before the measurement")
	f.DurationVar(&s.measure, "measure", 10*time.Second, "the length of the measurement")
	f.StringVar(&s.limiters, "limiters", "none,failsafe-go,holdfast", "the limiters to try")
	f.StringVar(&s.loads, "loads", "0.5,2,5", "the multiples of the capacity to send")
	f.StringVar(&s.serves, "serve", "", "be the server, behind this limiter")
	f.IntVar(&s.rounds, "rounds", 0, "with -serve, the hashes for each request")
	err = f.Parse(args)
	return s, err
}

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

var errMissed = errors.New("a target was missed")

func run(ctx context.Context, args []string, out io.Writer) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	if s.serves != "" {
		return serve(ctx, s.serves, s.rounds, out)
	}
	s.rounds = roundsFor(s.work)
	_, _ = fmt.Fprint(out, "| Load | Limiter | Capacity/s | Goodput | p99 | Refused |\n|---|---|---|---|---|---|\n")
	var missed error
	for text := range strings.SplitSeq(s.loads, ",") {
		load, err := strconv.ParseFloat(text, 64)
		if err != nil || !(load > 0 && load <= 100) {
			return fmt.Errorf("-loads has %q: must be above 0 and at most 100", text)
		}
		for name := range strings.SplitSeq(s.limiters, ",") {
			r, err := s.try(ctx, name, load)
			if err != nil {
				return fmt.Errorf("%s at %v times the capacity: %w", name, load, err)
			}
			_, _ = fmt.Fprintf(out, "| %v× | %s | %.0f | %.0f%% | %s | %d of %d |\n", load, name, r.capacity, 100*r.share(), r.p99(), r.refused, r.requests)
			if name == "holdfast" && (load <= 0.5 && r.refused > 0 || load > 1 && r.share() < 0.8) {
				missed = errMissed
			}
		}
	}
	return missed
}

// try measures the capacity anew for each run, since the speed of a machine drifts.
func (s settings) try(ctx context.Context, limiter string, load float64) (r result, err error) {
	var capacity float64
	if err := s.withServer(ctx, "none", func(c *client) { capacity = c.capacity(ctx, 2*s.procs, s.measure/5) }); err != nil {
		return r, err
	}
	if capacity == 0 {
		return r, errors.New("the server answered nothing")
	}
	err = s.withServer(ctx, limiter, func(c *client) { r = c.offer(ctx, s, capacity, load) })
	return r, err
}
