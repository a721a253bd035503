package main

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long after it was due a request is given up.
const patience = time.Second

type client struct {
	http *http.Client
	url  string
}

func newClient(address string) *client {
	return &client{&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 10_000}}, "http://" + address}
}

// get returns the status of a request, or 0 if there was none in time.
func (c *client) get(ctx context.Context, due time.Time) int {
	ctx, cancel := context.WithDeadline(ctx, due.Add(patience))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
	if err != nil {
		return 0
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return 0
	}
	defer func() { _ = resp.Body.Close() }()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0
	}
	return resp.StatusCode
}

// capacity returns the answers in a second to a few workers that never pause.
func (c *client) capacity(ctx context.Context, workers int, length time.Duration) float64 {
	var (
		answers atomic.Int64
		wg      sync.WaitGroup
	)
	began := time.Now()
	for range workers {
		wg.Go(func() {
			for time.Since(began) < length {
				if c.get(ctx, time.Now()) == http.StatusOK {
					answers.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return float64(answers.Load()) / time.Since(began).Seconds()
}

// result has the requests that were due during the measurement.
type result struct {
	capacity          float64
	length            time.Duration
	requests, refused int
	served            []time.Duration // their latencies, in order
}

func (r result) share() float64 { return float64(len(r.served)) / r.length.Seconds() / r.capacity }

func (r result) p99() string {
	if len(r.served) == 0 {
		return "-"
	}
	return r.served[len(r.served)*99/100].Round(time.Millisecond).String()
}

// offer sends requests at random times, whatever becomes of earlier ones. A latency counts
// from when the request was due, so a generator that falls behind hides nothing.
func (c *client) offer(ctx context.Context, s settings, capacity, load float64) result {
	var (
		mu sync.Mutex
		wg sync.WaitGroup
	)
	r, began, dice := result{capacity: capacity, length: s.measure}, time.Now(), rand.New(rand.NewPCG(1, 1))
	for at := time.Duration(0); at < s.warm+s.settle+s.measure; {
		due, measured := began.Add(at), at >= s.warm+s.settle
		time.Sleep(time.Until(due))
		wg.Go(func() {
			status := c.get(ctx, due)
			if !measured {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			r.requests++
			switch status {
			case http.StatusOK:
				r.served = append(r.served, time.Since(due))
			case http.StatusServiceUnavailable, http.StatusTooManyRequests:
				r.refused++
			}
		})
		rate := capacity * load
		if at < s.warm {
			rate = capacity / 2
		}
		at += time.Duration(dice.ExpFloat64() / rate * float64(time.Second))
	}
	wg.Wait()
	slices.Sort(r.served)
	return r
}
