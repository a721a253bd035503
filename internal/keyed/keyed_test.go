package keyed

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"

	"github.com/holdfast/holdfast/internal/check"
)

// touch uses key once, adds 1 to its state and reports whether it found room.
func touch(t *Table[int], key string, limit int, idle func(*int) bool) bool {
	e := t.Use(key, limit, idle)
	defer e.Done()
	e.State++
	return !e.Shared()
}

func TestEachKeyKeepsItsState(t *testing.T) {
	var table Table[int]
	for _, key := range []string{"a", "b", "a", "", "a", ""} {
		assert.Equal(t, key != "", touch(&table, key, 2, nil))
	}
	assert.Equal(t, []*int{new(3), new(1), new(2), nil}, []*int{table.Find("a"), table.Find("b"), table.Find(""), table.Find("c")})
}

func TestLeastRecentlyUsedKeyIsDropped(t *testing.T) {
	var table Table[int]
	for _, key := range []string{"a", "b", "a"} {
		touch(&table, key, 2, nil)
	}
	require.NotNil(t, table.Find("b"), "and finding is no use")
	touch(&table, "c", 2, nil)

	assert.Nil(t, table.Find("b"))
	assert.Equal(t, new(2), table.Find("a"))
	assert.Equal(t, new(1), table.Find("c"))
}

func TestEntryStaysUntilEveryUseIsDone(t *testing.T) {
	var table Table[int]
	first, second := table.Use("a", 1, nil), table.Use("a", 1, nil)
	require.Same(t, first, second)
	first.Done()
	assert.False(t, touch(&table, "b", 1, nil))
	assert.Equal(t, new(1), table.Find(""))
	second.Done()
	assert.True(t, touch(&table, "b", 1, nil))
}

func TestSearchForAnIdleEntryIsShortAndResumes(t *testing.T) {
	const limit = 2*maxScan + 1
	var table Table[int]
	for i := range limit {
		touch(&table, strconv.Itoa(i), limit, nil)
	}
	*table.Find(strconv.Itoa(limit - 2)) = 0
	asked := 0
	idle := func(n *int) bool { asked++; return *n == 0 }

	assert.False(t, touch(&table, "new", limit, idle))
	assert.Equal(t, maxScan, asked)
	assert.True(t, touch(&table, "new", limit, idle))
	assert.Nil(t, table.Find(strconv.Itoa(limit-2)))
}

func TestLowerLimitAppliesAtTheNextNewKey(t *testing.T) {
	var table Table[int]
	for i := range 100 {
		touch(&table, strconv.Itoa(i), 100, nil)
	}
	assert.True(t, touch(&table, "new", 3, nil))
	assert.Len(t, table.All(), 3)
	assert.False(t, touch(&table, "newer", 0, nil))
}

func TestLongKeysStayApartAndAreStoredShort(t *testing.T) {
	var table Table[int]
	long := strings.Repeat("k", 1<<16)
	for _, key := range []string{long + "a", long + "b", long + "a"} {
		touch(&table, key, 5, nil)
	}
	assert.Equal(t, new(2), table.Find(long+"a"))
	assert.Equal(t, new(1), table.Find(long+"b"))
	for key := range table.entries {
		assert.LessOrEqual(t, len(key), maxKeyLen)
	}
}

func TestAllHasTheSharedStateUnlessOnlyKeysAreUsed(t *testing.T) {
	var table Table[int]
	assert.Equal(t, []*int{new(0)}, table.All())
	touch(&table, "a", 1, nil)
	touch(&table, "a", 1, nil)
	assert.Equal(t, []*int{new(2)}, table.All())
	touch(&table, "", 1, nil)
	assert.Equal(t, []*int{new(1), new(2)}, table.All())
}

func TestBoundHoldsUnderConcurrentUse(t *testing.T) {
	var table Table[int]
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			for i := range 500 {
				key := strconv.Itoa((g + i) % 20)
				e := table.Use(key, 4, nil)
				if !e.Shared() {
					assert.Same(t, &e.State, table.Find(key))
				}
				assert.LessOrEqual(t, len(table.All()), 4+1)
				e.Done()
			}
		})
	}
	wg.Wait()
	unused := 0
	for e := table.unused.oldest; e != nil; e = e.newer {
		unused++
	}
	assert.Len(t, table.entries, unused)
}

func TestBusyKeysDoNotHideOneThatCanGo(t *testing.T) {
	const limit = 10 * maxScan
	var table Table[int]
	for i := range limit - 1 {
		table.Use(strconv.Itoa(i), limit, nil)
	}
	touch(&table, "unused", limit, nil)
	assert.True(t, touch(&table, "new", limit, nil))
	assert.Nil(t, table.Find("unused"))
}

func TestOwnEntriesPassTheLimitOnlyWhileInUse(t *testing.T) {
	var table Table[int]
	var entries []*Entry[int]
	var dropped []int
	for i := range 5 {
		e := table.UseOwn(strconv.Itoa(i), 2, func(n *int) bool { dropped = append(dropped, *n); return true })
		require.False(t, e.Shared())
		e.State, entries = i, append(entries, e)
	}
	assert.Len(t, table.All(), 5)
	for _, e := range entries {
		e.Done()
	}
	assert.Len(t, table.All(), 2)
	assert.Equal(t, []int{0, 1, 2}, dropped)
}

func TestDoneTwiceLeavesTheTableWhole(t *testing.T) {
	var table Table[int]
	e := table.Use("a", 1, nil)
	e.Done()
	e.Done()
	assert.True(t, touch(&table, "a", 1, nil))
	assert.True(t, touch(&table, "b", 1, nil))
	assert.Len(t, table.All(), 1)
}

func TestKnownKeyAllocatesNothing(t *testing.T) {
	var table Table[int]
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		touch(&table, "a", 1, nil)
		touch(&table, "", 1, nil)
	}))
}

func TestKeyFunctionIsOptionalButNeedsRoom(t *testing.T) {
	key := func(context.Context) string { return "a" }
	assert.Empty(t, Of(pipeline.Context{}, nil))
	assert.Equal(t, "a", Of(pipeline.Context{}, key))

	var p check.Problems
	Check(&p, nil, 0)
	Check(&p, key, 1)
	require.NoError(t, p.Err())
	Check(&p, nil, -1)
	Check(&p, key, 0)
	assert.EqualError(t, p.Err(), "MaxKeys is -1: must be at least 0\nMaxKeys is 0: must be at least 1")
}
