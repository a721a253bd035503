package simulate

import "time"

// about is the latency of a route of mixed traffic.
func about(mean time.Duration) Latency { return Latency{Mean: mean, Shape: LogNormal, Spread: 0.3} }

// Most worlds of mixed traffic change after a minute. An overload is measured once it has settled.
const (
	changeAt = time.Minute
	settled  = changeAt + 15*second
)

// longCallScenarios have no limit of capacity, and calls whose length may be taken for an overload.
func longCallScenarios() []World {
	return []World{
		{
			Name: "mixed-slow-after-quick", Duration: 5 * time.Minute, MeasureFrom: 2 * time.Minute,
			Routes: []Route{
				{Name: "quick", Path: "/orders", Latency: about(5 * ms)},
				// None of these outlasts the default timeout of 10 seconds.
				{Name: "slow", Path: "/orders", Latency: Latency{Mean: 8 * second, Shape: Uniform, Spread: 0.2}},
			},
			Callers: []Callers{{Route: "quick", Rate: 1}, {Route: "slow", Rate: 50, At: 2 * time.Minute}},
		},
		{
			Name: "mixed-long-polls", Duration: 2 * time.Minute, MeasureFrom: changeAt,
			Routes:  []Route{{Name: "quick", Latency: about(20 * ms)}, {Name: "polls", Latency: Latency{Mean: 4 * second, Shape: Uniform, Spread: 1}}},
			Callers: []Callers{{Route: "quick", Rate: 20}, {Route: "polls", Rate: 1}},
			Faults:  []Fault{{Kind: Surge, At: changeAt, Factor: 40, Route: "polls"}},
		},
		{
			Name: "mixed-abandoned-polls", Duration: 3 * time.Minute, MeasureFrom: changeAt,
			Routes:  []Route{{Name: "quick", Latency: about(20 * ms)}, {Name: "polls", Latency: about(30 * second)}},
			Callers: []Callers{{Route: "quick", Rate: 2}, {Route: "polls", Rate: 40, At: changeAt, CancelAfter: 5 * second}},
		},
		{
			Name: "mixed-streams", Duration: 2 * time.Minute, MeasureFrom: changeAt, Server: Server{Latency: about(20 * ms)},
			Routes:  []Route{{Name: "short", Path: "/chat", Stream: about(second)}, {Name: "long", Path: "/chat", Stream: about(30 * second)}},
			Callers: []Callers{{Route: "short", Rate: 10, For: changeAt}, {Route: "long", Rate: 30, At: changeAt}},
		},
	}
}

// neighbourScenarios have a route or a tenant in trouble, beside others that are not.
func neighbourScenarios() []World {
	return []World{
		{
			Name: "mixed-cheap-beside-overloaded", Duration: 3 * time.Minute, MeasureFrom: settled, Server: Server{Latency: about(2 * ms)},
			Routes:  []Route{{Name: "cheap"}, {Name: "health"}, {Name: "costly", Latency: about(200 * ms), Workers: 10}},
			Callers: []Callers{{Route: "cheap", Rate: 10}, {Route: "health", Rate: 1, Even: true, CancelAfter: second}, {Route: "costly", Rate: 25}},
			Faults:  []Fault{{Kind: Surge, At: changeAt, Factor: 6, Route: "costly"}},
		},
		{
			Name: "mixed-overloaded-among-cheap", Duration: 2 * time.Minute, MeasureFrom: settled,
			Routes:  []Route{{Name: "cheap", Latency: about(2 * ms)}, {Name: "costly", Latency: about(400 * ms), Workers: 10}},
			Callers: []Callers{{Route: "cheap", Rate: 100, CancelAfter: 2 * second}, {Route: "costly", Rate: 12.5, CancelAfter: 2 * second}},
			Faults:  []Fault{{Kind: Surge, At: changeAt, Factor: 6, Route: "costly"}},
		},
		{
			Name: "mixed-quick-poison", Duration: 2 * time.Minute, MeasureFrom: changeAt,
			Routes:  []Route{{Name: "good", Latency: about(20 * ms)}, {Name: "poison", Latency: about(2 * ms)}},
			Callers: []Callers{{Route: "good", Rate: 5}, {Route: "poison", Rate: 150, At: changeAt}},
			Faults:  []Fault{{Kind: Fail, Route: "poison"}},
		},
		{
			Name: "mixed-costly-poison", Duration: 2 * time.Minute, MeasureFrom: changeAt, Server: Server{Workers: 6},
			Routes:  []Route{{Name: "good", Latency: about(50 * ms)}, {Name: "poison", Latency: about(100 * ms)}},
			Callers: []Callers{{Route: "good", Rate: 60, CancelAfter: second}, {Route: "poison", Rate: 15, At: changeAt, CancelAfter: second}},
			Faults:  []Fault{{Kind: Fail, Route: "poison"}},
		},
		{
			Name: "mixed-tenant-quota", Duration: 2 * time.Minute, MeasureFrom: changeAt, Routes: []Route{{Name: "orders"}},
			Server: Server{Latency: about(20 * ms), Quota: Quota{Requests: 10, Period: second, FixedWindow: true, Tenant: "noisy", NoRetryAfter: true}},
			Callers: []Callers{
				{Name: "quiet", Tenant: "quiet", Route: "orders", Rate: 10},
				{Name: "noisy", Tenant: "noisy", Route: "orders", Rate: 200, At: changeAt},
			},
		},
	}
}

// unevenScenarios have the capacity for all their requests, which come or last unevenly.
func unevenScenarios() []World {
	cron := World{
		Name: "mixed-cron", Duration: 3 * time.Minute, AttemptTimeout: time.Minute,
		Server: Server{Workers: 10, Latency: about(100 * ms)}, Routes: []Route{{Name: "orders"}},
	}
	for at := time.Duration(0); at < cron.Duration; at += time.Minute {
		cron.Callers = append(cron.Callers, Callers{Route: "orders", Rate: 300, At: at, For: 10 * second, CancelAfter: time.Minute})
	}
	return []World{
		cron,
		{
			Name: "mixed-quiet-fleet", Duration: 2 * time.Minute, AttemptTimeout: second, Clients: 200,
			Server: Server{Workers: 5, Latency: about(100 * ms)}, Routes: []Route{{Name: "orders"}},
			Callers: []Callers{{Route: "orders", Rate: 30}},
			Faults:  []Fault{{Kind: Freeze, At: changeAt, For: 3 * second}},
		},
		{
			Name: "mixed-like-replicas", Duration: 2 * time.Minute, Endpoints: replicas(4),
			Routes:  []Route{{Name: "quick", Latency: about(5 * ms)}, {Name: "slow", Latency: about(800 * ms)}},
			Callers: []Callers{{Route: "quick", Rate: 80}, {Route: "slow", Rate: 20}},
		},
	}
}
