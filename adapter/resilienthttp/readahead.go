package resilienthttp

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxReadAhead bounds the memory for the bodies of all the waiting requests of a middleware.
	maxReadAhead = 64 << 20
	// readAheadAfter is how long a request has been with the limiter when it is taken to be waiting.
	readAheadAfter = 2 * time.Millisecond
	// A body's buffers grow with it, from minChunk to maxChunk each.
	minChunk, maxChunk = 512, 64 << 10
)

var errNoRoom = errors.New("there is no room for the body of another waiting request")

// room counts the bytes that have been read ahead.
type room struct{ used atomic.Int64 }

// hopeless reports whether n more bytes are known not to fit. While the room is half empty it gives them
// a chance, since their request may only have been delayed by the scheduler.
func (r *room) hopeless(n int64) bool {
	used := r.used.Load()
	return used > maxReadAhead/2 && n > maxReadAhead-used
}

func (r *room) take(n int) bool {
	if used := r.used.Add(int64(n)); used > maxReadAhead {
		r.free(n)
		return false
	}
	return true
}

func (r *room) free(n int) { r.used.Add(-int64(n)) }

// readAhead is a request's body that is read into memory while the request waits for the limiter. The
// streams of an HTTP/2 connection share one window, so bodies that nobody reads would starve those of the
// requests that are being served.
type readAhead struct {
	body   io.ReadCloser
	length int64 // -1 if unknown
	room   *room
	timer  *time.Timer
	refuse context.CancelCauseFunc
	// The server fills in its own trailer during a Read, which may be ours while the handler runs.
	trailer, serversTrailer http.Header

	mu       sync.Mutex
	progress sync.Cond
	chunks   [][]byte
	offset   int   // of the first unread byte in chunks[0]
	err      error // that follows the chunks
	panicked any
	reading  bool // fill is using body
	stopped  bool
}

// withReadAhead returns a copy of r with such a body, and a context for the limiter that ends if there is
// no room for it. Call stop when the request is admitted, and finish when it is over.
func withReadAhead(r *http.Request, room *room) (*http.Request, context.Context, *readAhead) {
	ctx, refuse := context.WithCancelCause(r.Context())
	b := &readAhead{body: r.Body, length: r.ContentLength, room: room, refuse: refuse, trailer: r.Trailer.Clone(), serversTrailer: r.Trailer}
	b.progress.L = &b.mu
	b.timer = time.AfterFunc(readAheadAfter, b.fill)
	r = r.WithContext(r.Context())
	r.Body, r.Trailer = b, b.trailer
	return r, ctx, b
}

// fill reads until the body ends, the wait is over or there is no more room.
func (b *readAhead) fill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for total := 0; !b.stopped && b.err == nil; {
		if !b.makeSpace(total) {
			b.refuse(errNoRoom)
			return
		}
		last := b.chunks[len(b.chunks)-1]
		n, err := b.readUnlocked(last[len(last):cap(last)])
		if len(b.chunks) > 0 { // Close has dropped them otherwise.
			b.chunks[len(b.chunks)-1], b.err = last[:len(last)+n], err
		}
		total += n
		b.progress.Broadcast()
	}
}

// makeSpace sees to it that the last chunk is not full, given how much has been read. It takes room only as
// bytes arrive, so that a client cannot claim it with a header.
func (b *readAhead) makeSpace(total int) bool {
	if n := len(b.chunks); n > 0 && len(b.chunks[n-1]) < cap(b.chunks[n-1]) {
		return true
	}
	size := min(max(total, minChunk), maxChunk)
	if b.room.hopeless(b.length - int64(total)) {
		return false
	}
	if taken := b.room.take(size); !taken {
		return false
	}
	b.chunks = append(b.chunks, make([]byte, 0, size))
	return true
}

// readUnlocked keeps the panic of another middleware's body for the handler, whose server recovers it.
func (b *readAhead) readUnlocked(p []byte) (n int, err error) {
	b.reading = true
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		b.reading, b.panicked = false, recover()
		if b.panicked != nil {
			err = io.ErrUnexpectedEOF
		}
	}()
	return b.body.Read(p)
}

// stop ends the reading ahead, though not a Read that has begun. A nil b has none.
func (b *readAhead) stop() {
	if b == nil {
		return
	}
	b.timer.Stop()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true
}

func (b *readAhead) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := b.readChunks(p)
	if n == 0 && err == nil {
		n, err = b.body.Read(p)
	}
	if err == io.EOF { //nolint:errorlint // A wrapped EOF is a broken stream.
		maps.Copy(b.trailer, b.serversTrailer)
	}
	return n, err
}

// readChunks returns neither bytes nor an error once it is the turn of the body itself.
func (b *readAhead) readChunks(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true // A key function may read too.
	for {
		switch {
		case len(b.chunks) > 0 && b.offset < len(b.chunks[0]):
			n := copy(p, b.chunks[0][b.offset:])
			b.offset += n
			return n, nil
		case len(b.chunks) > 1, len(b.chunks) == 1 && !b.reading:
			b.dropChunk()
		case b.reading:
			b.progress.Wait()
		case b.panicked != nil:
			panic(b.panicked)
		default:
			return 0, b.err
		}
	}
}

func (b *readAhead) dropChunk() {
	b.room.free(cap(b.chunks[0]))
	b.chunks[0] = nil
	b.chunks, b.offset = b.chunks[1:], 0
}

// discard gives back the room, and reports whether a Read of ours is still waiting for the client.
func (b *readAhead) discard() (reading bool) {
	b.stop()
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.chunks) > 0 {
		b.dropChunk()
	}
	b.err = http.ErrBodyReadAfterClose
	return b.reading
}

func (b *readAhead) Close() error {
	b.discard()
	return b.body.Close()
}

func (b *readAhead) finish() {
	b.refuse(nil)
	if reading := b.discard(); reading {
		closeBody(b.body)
	}
}
