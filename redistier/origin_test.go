package redistier_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee"
	"github.com/levee/levee/redistier"
)

const (
	instances = 4
	maxLag    = 300 * time.Millisecond
)

// A row encodes to about 200 bytes.
type row struct {
	Key     int
	Version int64
	Text    string
}

type (
	loader       = levee.Loader[int, row]
	loaderConfig = levee.LoaderConfig[int, row]
)

var filler = strings.Repeat("x", 170)

// An origin has a row for each key below 1000, and modulo that for the rest.
type origin struct {
	delay    time.Duration
	versions [1000]atomic.Int64
	fetches  atomic.Int64
}

func (o *origin) version(key int) *atomic.Int64 { return &o.versions[key%len(o.versions)] }

// fetch reads first and answers late, which is how an old value comes to be stored.
func (o *origin) fetch(_ context.Context, key int) (row, error) {
	o.fetches.Add(1)
	r := row{key, o.version(key).Load(), filler}
	time.Sleep(o.delay)
	return r, nil
}

func (o *origin) config() loaderConfig {
	return loaderConfig{Name: space, Fetch: o.fetch, Capacity: 10_000, TTL: time.Hour}
}

func tagOf(key int) string    { return "group" + strconv.Itoa(key/4) }
func tagsOf(key int) []string { return []string{tagOf(key)} }

// instance returns a loader with a tier and a client of its own, as another process would have.
func instance(t testing.TB, client redis.UniversalClient, tierConfig redistier.Config, config loaderConfig) *loader {
	t.Helper()
	config.Tier = open(t, client, tierConfig)
	l, err := levee.NewLoader(config)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// newFleet returns patient instances that follow the log.
func newFleet(t testing.TB, client func() redis.UniversalClient, config loaderConfig) []*loader {
	t.Helper()
	fleet := make([]*loader, instances)
	for i := range fleet {
		fleet[i] = instance(t, client(), patient, config)
		eventually(t, "the instance follows the log", func() bool { return fleet[i].Stats().Tier.Trusted })
	}
	return fleet
}

// load may be called from any goroutine.
func load(t testing.TB, l *loader, key int) row {
	t.Helper()
	r, err := l.Load(context.Background(), key)
	if err != nil || r.Key != key {
		t.Errorf("key %d: loaded the row of key %d, %v", key, r.Key, err)
	}
	return r
}

// wantVersion loads key 1.
func wantVersion(t testing.TB, l *loader, want int64) {
	t.Helper()
	if got := load(t, l, 1).Version; got != want {
		t.Errorf("loaded version %d, want %d", got, want)
	}
}

func (o *origin) wantFetches(t testing.TB, want int64) {
	t.Helper()
	if got := o.fetches.Load(); got != want {
		t.Errorf("%d fetches, want %d", got, want)
	}
}

func keysFrom(first, n int) []int {
	keys := make([]int, n)
	for i := range keys {
		keys[i] = first + i
	}
	return keys
}
