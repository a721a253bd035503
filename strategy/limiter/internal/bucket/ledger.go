package bucket

import (
	"container/heap"
	"hash/maphash"
	"sync"
	"time"
)

// maxBalances bounds a ledger to about 8 MiB.
const maxBalances = 100_000

// keyHash stands for a key. The seed is random, so no caller can choose a key that collides.
type keyHash uint64

var keySeed = maphash.MakeSeed()

func hashOf(key string) keyHash { return keyHash(maphash.String(keySeed, key)) }

// ledger remembers the tokens of the keys that a [Set] has dropped from its table, until
// each has its whole burst back. When it is full, it forgets the key with the most tokens.
//
// All keys refill at one rate, so one running total serves them all, and neither time
// nor new options change their order.
type ledger struct {
	mu       sync.Mutex
	owner    *Set
	opts     *Config
	at       time.Duration // the reading up to which earned has been counted
	earned   float64       // the tokens that a key has gained since the ledger was last empty
	balances balanceHeap
}

// balance is the tokens of one key, less what the ledger has earned.
type balance struct {
	key      keyHash
	tokens   float64
	pauseEnd time.Duration
}

// put records the tokens that b has left.
func (l *ledger) put(b *bucket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance()
	if l.balances.Len() == 0 {
		l.owner, l.opts, l.at, l.earned = b.owner, b.opts, b.at, 0
		l.balances = balanceHeap{index: make(map[keyHash]int)}
	}
	heap.Push(&l.balances, balance{key: b.key, tokens: b.tokens - l.earned, pauseEnd: b.pause.end})
	if l.balances.Len() > maxBalances {
		heap.Pop(&l.balances)
	}
}

// take removes key, and returns its balance with the tokens that it has now.
func (l *ledger) take(key keyHash) (kept balance, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance()
	i, ok := l.balances.index[key]
	if !ok {
		return kept, false
	}
	kept = heap.Remove(&l.balances, i).(balance)
	kept.tokens += l.earned
	return kept, true
}

func (l *ledger) refresh() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance()
}

// advance brings l up to the present and to the owner's options.
func (l *ledger) advance() {
	if l.balances.Len() == 0 {
		return
	}
	now := max(l.owner.time.now(), l.at)
	l.earned += l.opts.earnedIn(now - l.at)
	l.at = now
	for l.balances.Len() > 0 && l.balances.list[0].tokens+l.earned >= float64(l.opts.Burst) {
		heap.Pop(&l.balances)
	}
	l.opts = l.owner.config.Load()
}

// balanceHeap is a [heap.Interface] with the highest balance on top.
type balanceHeap struct {
	list  []balance
	index map[keyHash]int
}

func (h *balanceHeap) Len() int           { return len(h.list) }
func (h *balanceHeap) Less(i, j int) bool { return h.list[i].tokens > h.list[j].tokens }

func (h *balanceHeap) Swap(i, j int) {
	h.list[i], h.list[j] = h.list[j], h.list[i]
	h.index[h.list[i].key], h.index[h.list[j].key] = i, j
}

func (h *balanceHeap) Push(x any) {
	b := x.(balance)
	h.index[b.key], h.list = len(h.list), append(h.list, b)
}

func (h *balanceHeap) Pop() any {
	b := h.list[len(h.list)-1]
	h.list = h.list[:len(h.list)-1]
	delete(h.index, b.key)
	return b
}
