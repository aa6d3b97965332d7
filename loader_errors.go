package levee

import (
	"context"
	"errors"
	"fmt"

	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/stack"
)

// The errors of a [Loader]. Match them with [errors.Is].
var (
	// ErrNotFound says that a key does not exist. Fetch returns it, and so does Load.
	ErrNotFound = errors.New("levee: not found")
	// ErrOverloaded says that a load found the queue for a fetch slot full, or
	// waited in it until Timeout.
	ErrOverloaded = errors.New("levee: overloaded: no fetch slot is free")
	// ErrCycle says that a load, nested in a fetch, would have waited for that fetch.
	ErrCycle = errors.New("levee: nested loads form a cycle")
	// ErrPending says that an invalidation holds on this instance but has not
	// reached the tier yet. The loader retries it until it has.
	ErrPending = fleet.ErrPending
	// ErrClosed says that the loader has been closed.
	ErrClosed = fleet.ErrClosed
)

var (
	errTimeout       = fmt.Errorf("levee: the load outlasted Timeout: %w", context.DeadlineExceeded)
	errUnequalKey    = errors.New("levee: a key that is unequal to itself, such as NaN, cannot be loaded")
	errBatchNotFound = errors.New("levee: FetchMany returned ErrNotFound for several keys; leave absent keys out of its result")
)

// PanicError is what the waiters of a fetch get when it panics or calls [runtime.Goexit].
type PanicError struct {
	Value any    // what was passed to panic; nil after Goexit
	Stack string // functions and lines, without arguments, which may be keys
}

// Error returns the value and the stack.
func (e *PanicError) Error() string {
	what := "runtime.Goexit was called"
	if e.Value != nil {
		what = fmt.Sprintf("panic: %v", e.Value)
	}
	return "levee: " + what + "\n\ngoroutine stack:\n" + e.Stack
}

// Unwrap returns the value if it is an error, unless it would pass for absence.
func (e *PanicError) Unwrap() error {
	if err, ok := e.Value.(error); ok && !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// panicked counts, logs and describes a panic or Goexit in a user's function.
// It is for a deferred call, while the stack is still there.
func (l *Loader[K, V]) panicked(value any) error {
	trace := stack.Trace()
	l.events.panics.Add(1)
	l.warn("levee: a function of the loader's configuration panicked", value, "stack", trace)
	return &PanicError{Value: value, Stack: trace}
}

// warn logs a message, at most once a second. Of the cause it gives only the
// type, since its text may hold a key.
func (l *Loader[K, V]) warn(message string, cause any, args ...any) {
	second := l.clock().Now() / 1e9
	if last, _ := l.warned.Swap(message, second); last != second {
		l.cfg.Logger.Warn(message, append([]any{"cause", fmt.Sprintf("%T", cause)}, args...)...)
	}
}

// batchErrors collects the distinct errors of a batch.
type batchErrors []error

func (b *batchErrors) add(err error) {
	const most = 16 // each key may have an error of its own
	for _, seen := range *b {
		if errors.Is(seen, err) {
			return
		}
	}
	if len(*b) < most {
		*b = append(*b, err)
	}
}

func (b batchErrors) join() error {
	if len(b) == 1 {
		return b[0]
	}
	return errors.Join(b...)
}
