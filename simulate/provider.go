package simulate

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/holdfast/holdfast/strategy/limiter"
)

// provider enforces the [Quota] of one server.
type provider struct {
	world            *World
	mu               sync.Mutex
	requests, tokens meter
}

// newProvider returns nil for a world with no quota. Index tells the servers of a world apart.
func newProvider(w *World, index int) *provider {
	q := &w.Server.Quota
	if *q == (Quota{}) {
		return nil
	}
	return &provider{
		world:    w,
		requests: newMeter(w, q.Requests, 1, w.rand(drawOthers, index, 0)),
		tokens:   newMeter(w, q.Tokens, q.CallTokens, w.rand(drawOthers, index, 1)),
	}
}

// charges returns the tokens that a call uses, and those reserved while it runs.
func (p *provider) charges(request int) (used, held int) {
	used, estimate := p.world.tokensOf(request)
	if p.world.Server.Quota.HoldsEstimate {
		return used, estimate
	}
	return used, used
}

// admit charges a call to both quotas, or to neither.
func (p *provider) admit(now time.Duration, request int) (a Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	used, held := p.charges(request)
	p.requests.advance(now)
	p.tokens.advance(now)
	if wait := max(p.requests.until(1), p.tokens.until(held)); wait > 0 {
		a.RetryAfter = (wait + time.Second - 1).Truncate(time.Second)
	} else {
		a.Used = used
		p.requests.left--
		p.tokens.left -= float64(held)
	}
	a.Requests, a.Tokens = p.requests.report(), p.tokens.report()
	return a
}

// settle corrects the charge of a call that has ended. Only a success counts toward QuotaUsed.
func (p *provider) settle(now time.Duration, c call, succeeded bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	used, held := p.charges(c.request)
	p.tokens.advance(now)
	p.tokens.left = min(p.tokens.left+float64(held-used), p.tokens.limit)
	if succeeded && c.at < p.world.Duration {
		p.requests.used++
		p.tokens.used += float64(used)
	}
}

// meter is one quota. With a limit of 0 it allows everything.
type meter struct {
	limit, left      float64
	period, duration time.Duration
	fixedWindow      bool
	at               time.Duration

	dice      *rand.Rand
	otherSize float64       // what one call of another client uses
	otherGap  float64       // the mean time between those calls, in nanoseconds
	otherNext time.Duration // when the next arrives

	used, othersUsed float64 // within the world's Duration
}

func newMeter(w *World, limit, callSize int, dice *rand.Rand) meter {
	q := &w.Server.Quota
	m := meter{
		limit: float64(limit), left: float64(limit), period: q.Period, duration: w.Duration, fixedWindow: q.FixedWindow,
		dice: dice, otherSize: float64(callSize), otherNext: never,
	}
	if limit > 0 && q.OthersShare > 0 {
		m.otherGap = float64(q.Period) * m.otherSize / (m.limit * q.OthersShare)
		m.drawOther()
	}
	return m
}

// drawOther sets the next call of another client. They stop when the world's own callers do.
func (m *meter) drawOther() {
	m.otherNext = never
	if next := float64(m.at) + m.dice.ExpFloat64()*m.otherGap; next < float64(m.duration) {
		m.otherNext = time.Duration(next)
	}
}

// advance refills m up to now, and serves the other clients on the way.
func (m *meter) advance(now time.Duration) {
	for m.otherNext <= now {
		m.refill(m.otherNext)
		if m.left >= m.otherSize {
			m.left, m.othersUsed = m.left-m.otherSize, m.othersUsed+m.otherSize
		}
		m.drawOther()
	}
	m.refill(max(now, m.at))
}

func (m *meter) refill(now time.Duration) {
	if !m.fixedWindow {
		m.left = min(m.left+m.limit*float64(now-m.at)/float64(m.period), m.limit)
	} else if now/m.period > m.at/m.period {
		m.left = m.limit
	}
	m.at = now
}

// until returns how long it is until m has n left.
func (m *meter) until(n int) time.Duration {
	switch missing := float64(n) - m.left; {
	case m.limit == 0 || missing <= 0:
		return 0
	case m.fixedWindow:
		return m.untilReset()
	default:
		return time.Duration(math.Ceil(min(missing/m.limit, 1) * float64(m.period)))
	}
}

func (m *meter) untilReset() time.Duration { return m.period - m.at%m.period }

func (m *meter) report() limiter.Quota {
	switch remaining := int(max(m.left, 0)); {
	case m.limit == 0:
		return limiter.Quota{Remaining: -1}
	case m.fixedWindow:
		return limiter.Quota{Remaining: remaining, Reset: m.untilReset()}
	default:
		return limiter.Quota{Remaining: remaining, Limit: int(m.limit)}
	}
}

// available returns m's total allowance over the run, less what other clients took.
func (m *meter) available() float64 {
	m.advance(m.duration)
	periods := float64(m.duration) / float64(m.period)
	if m.fixedWindow {
		return m.limit*math.Ceil(periods) - m.othersUsed
	}
	return m.limit*(1+periods) - m.othersUsed
}

// quotaUsed returns [Result.QuotaUsed]. Call it once the run has ended.
func (all servers) quotaUsed() (share float64) {
	var used, available [2]float64
	for at, s := range all {
		if p := s.quota; p != nil && at.pool == "" {
			for i, m := range []*meter{&p.requests, &p.tokens} {
				used[i], available[i] = used[i]+m.used, available[i]+m.available()
			}
		}
	}
	for i := range used {
		if available[i] > 0 {
			share = max(share, used[i]/available[i])
		}
	}
	return share
}
