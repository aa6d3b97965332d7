package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"github.com/levee/levee/internal/trace"
)

const (
	batchSize   = 4096
	maxRequests = math.MaxInt32 // so that a request's place, and a key's number, fit 32 bits
)

// request is one access. Keys are numbered from 0, and a size is at least 1.
type request struct {
	key  uint32
	size int64
}

// Recording is a trace in a form that can be replayed quickly, by many at once.
type Recording struct {
	trace.Summary
	Requests, Distinct int64

	sizes   []int64 // the last known of each key, if the trace has sizes
	batches spool
}

// Record reads a trace. It adds the requests read to done as it goes. The caller
// closes the result.
func Record(src io.Reader, opts trace.Options, done *atomic.Int64) (*Recording, error) {
	rec := &Recording{}
	keys := newKeyNumbers()
	var (
		digests []digest
		sizes   []int64
		encoded []byte
	)
	// Keys are looked up a batch at a time, which lets the processor overlap the misses.
	flush := func() error {
		encoded = encoded[:0]
		for i, d := range digests {
			key := keys.number(d)
			encoded = binary.LittleEndian.AppendUint32(encoded, key)
			encoded = binary.AppendUvarint(encoded, uint64(rec.sizeOf(key, sizes[i])))
		}
		rec.Requests += int64(len(digests))
		done.Add(int64(len(digests)))
		digests, sizes = digests[:0], sizes[:0]
		if rec.Requests > maxRequests {
			return fmt.Errorf("the trace is past the limit of %d requests", maxRequests)
		}
		return rec.batches.add(encoded)
	}

	var err error
	rec.Summary, err = trace.Read(src, opts, func(key []byte, size int64) error {
		digests, sizes = append(digests, keys.digest(key)), append(sizes, size)
		if len(digests) < batchSize {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err == nil && rec.Requests == 0 {
		err = errors.New("the trace is empty: it has no requests")
		if rec.NotReads > 0 {
			err = errors.New("the trace has no requests: none of its commands reads a value")
		}
	}
	if err != nil {
		return nil, errors.Join(err, rec.Close())
	}
	rec.Distinct = int64(keys.count)
	return rec, nil
}

// sizeOf gives a request with no size, such as one answered with 304, the last
// size known for its key.
func (rec *Recording) sizeOf(key uint32, size int64) int64 {
	if size > 0 {
		if missing := int(key) + 1 - len(rec.sizes); missing > 0 {
			rec.sizes = append(rec.sizes, make([]int64, missing)...)
		}
		rec.sizes[key] = size
	} else if int(key) < len(rec.sizes) {
		size = rec.sizes[key]
	}
	return max(size, 1)
}

func (rec *Recording) distinctBytes() (total int64) {
	for _, size := range rec.sizes {
		total = min(total+size, math.MaxInt64/2)
	}
	return total
}

// replay gives play every request, in order, a batch at a time.
func (rec *Recording) replay(play func([]request)) error {
	batch := make([]request, 0, batchSize)
	return rec.batches.each(func(encoded []byte) {
		batch = batch[:0]
		for len(encoded) > 0 {
			size, n := binary.Uvarint(encoded[4:])
			batch = append(batch, request{binary.LittleEndian.Uint32(encoded), int64(size)})
			encoded = encoded[4+n:]
		}
		play(batch)
	})
}

// Close removes the temporary file of a long trace.
func (rec *Recording) Close() error { return rec.batches.close() }
