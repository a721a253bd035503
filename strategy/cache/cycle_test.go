package cache_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/retry"
)

// rings runs test for rings of several lengths, in one cache and in two.
func rings(t *testing.T, test func(t *testing.T, dep *dependency, length int, caches []*pipeline.Pipeline[int])) {
	for _, length := range []int{1, 2, 3, 10} {
		for _, stores := range []int{1, 2} {
			t.Run(strconv.Itoa(length)+" in "+strconv.Itoa(stores), func(t *testing.T) {
				bubble(t, func(t *testing.T, dep *dependency) {
					var caches []*pipeline.Pipeline[int]
					for range stores {
						caches = append(caches, cached(options(), retry.New(retry.Defaults[int]())))
					}
					test(t, dep, length, caches)
				})
			})
		}
	}
}

func TestLoadsThatWaitForEachOtherGetAnAnswer(t *testing.T) {
	rings(t, func(t *testing.T, dep *dependency, length int, caches []*pipeline.Pipeline[int]) {
		var callers []<-chan answer
		for i := range length {
			next := (i + 1) % length
			callers = append(callers, start(keyName.With(within(t, time.Minute), strconv.Itoa(i)), caches[i%len(caches)], func(ctx context.Context) (int, error) {
				time.Sleep(time.Second)
				return caches[next%len(caches)].Execute(keyName.With(ctx, strconv.Itoa(next)), dep.gives(1))
			}))
		}
		for _, c := range callers {
			assert.Equal(t, time.Second, (<-c).is(t, 1, cache.SourceMiss).took)
		}
	})
}

func TestLoadsThatAlwaysNeedEachOtherFail(t *testing.T) {
	rings(t, func(t *testing.T, dep *dependency, length int, caches []*pipeline.Pipeline[int]) {
		var load func(i int) operation
		load = func(i int) operation {
			return func(ctx context.Context) (int, error) {
				_, _ = dep.after(time.Millisecond, 0, nil)(ctx)
				next := (i + 1) % length
				return caches[next%len(caches)].Execute(keyName.With(ctx, strconv.Itoa(next)), load(next))
			}
		}
		var callers []<-chan answer
		for i := range length {
			callers = append(callers, start(keyName.With(within(t, time.Minute), strconv.Itoa(i)), caches[i%len(caches)], load(i)))
		}
		for _, c := range callers {
			a := <-c
			require.ErrorIs(t, a.err, cache.ErrCycle)
			assert.Less(t, a.took, time.Second)
		}
	})
}

func TestLoadsThatNeedOneValueShareItsCall(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		needsK := func(ctx context.Context) (int, error) {
			return p.Execute(keyName.With(ctx, "k"), dep.after(time.Second, 1, nil))
		}
		for _, c := range []<-chan answer{start(keyName.With(t.Context(), "a"), p, needsK), start(keyName.With(t.Context(), "b"), p, needsK)} {
			(<-c).is(t, 1, cache.SourceMiss)
		}
		assert.EqualValues(t, 1, dep.calls.Load())
	})
}
