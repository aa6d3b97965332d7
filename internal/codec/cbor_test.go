package codec_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/codec"
)

func mustCBOR[V any](t testing.TB) *codec.CBOR[V] {
	t.Helper()
	c, err := codec.NewCBOR[V]()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func roundTrip[V any](t *testing.T, v V) V {
	t.Helper()
	c := mustCBOR[V](t)
	data, err := c.Marshal(v)
	if err != nil {
		t.Fatalf("%T: %v", v, err)
	}
	got, err := c.Unmarshal(data)
	if err != nil {
		t.Fatalf("%T: %v", v, err)
	}
	clear(data) // the value must not share it
	return got
}

func survives[V any](t *testing.T, values ...V) {
	t.Helper()
	for _, v := range values {
		if got := roundTrip(t, v); !reflect.DeepEqual(got, v) {
			t.Errorf("%T came back as %.200v, want %.200v", v, got, v)
		}
	}
}

type (
	Base   struct{ ID int }
	hidden struct{ Shown string }
	node   struct {
		Next *node
		Kids map[string][]node
	}
	money    struct{ cents string } // marshals itself as text
	optional struct{ value *int }   // marshals itself as JSON
	label    int                    // has a text form for people only
	touchy   struct{}
)

func (m money) MarshalText() ([]byte, error)     { return []byte(m.cents), nil }
func (m *money) UnmarshalText(b []byte) error    { m.cents = string(b); return nil }
func (o optional) MarshalJSON() ([]byte, error)  { return json.Marshal(o.value) }
func (o *optional) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &o.value) }
func (label) MarshalText() ([]byte, error)       { return []byte("label"), nil }
func (touchy) MarshalBinary() ([]byte, error)    { return nil, nil }
func (*touchy) UnmarshalBinary([]byte) error     { panic(errors.ErrUnsupported) }

func TestValuesComeBackEqual(t *testing.T) {
	survives(t, "", "plain", "\xff\x00 not UTF-8")
	survives(t, nil, []byte{}, []byte{0})
	survives(t, nil, [][]int{}, [][]int{nil, {}})
	survives(t, nil, map[string]int{}, map[string]int{"\xff": 1})
	survives(t, map[Base][2]byte{{1}: {2, 3}})
	survives(t, nil, new(0), new(7))
	survives(t, nil, &Base{}, &Base{1})
	survives[int64](t, math.MinInt64, math.MaxInt64)
	survives[uint64](t, math.MaxUint64)
	survives(t, make([]bool, 200_000))
	survives(t, struct{ Id, ID int }{1, 2}) // names that differ only in case
	survives(t, json.RawMessage(`{ "a": 1 }`))
	survives(t, net.IP{10, 0, 0, 1})
	survives(t, netip.MustParseAddr("::1"), netip.Addr{})
	survives(t, url.URL{Scheme: "https", Host: "example.com"})
	survives(t, new(big.Int).Lsh(big.NewInt(-3), 200))
	survives(t, []money{{"12.50"}, {}})
	survives(t, []optional{{new(3)}, {}})
	survives(t, label(3))

	type tagged struct {
		*Base
		hidden
		Name  string   `json:"name,omitempty"`
		Count *int     `json:",omitempty"`
		List  []string `json:"list,omitempty" cbor:"list"`
		Zero  []string `json:",omitzero"`
		Token string   `json:"-" cbor:"token"`
		_     int
	}
	survives(t, tagged{}, tagged{Base: &Base{}, hidden: hidden{"x"}, Count: new(0), List: []string{}, Zero: []string{}, Token: "t"})

	var deep *node
	for range 5000 {
		deep = &node{Next: deep}
	}
	survives(t, deep)
}

func TestFloatsKeepTheirBits(t *testing.T) {
	for _, bits := range []uint64{1 << 63, 1, 0x7ff8000000000123, 0xfff0000000000000, math.Float64bits(0.1)} {
		if got := math.Float64bits(roundTrip(t, math.Float64frombits(bits))); got != bits {
			t.Errorf("%#x came back as %#x", bits, got)
		}
	}
	survives[float32](t, 0.1, math.MaxFloat32, float32(math.Inf(1)))
}

func TestTimesKeepNanosecondsAndOffset(t *testing.T) {
	type wrapped struct{ time.Time }
	for _, want := range []time.Time{{}, time.Now(), time.Date(1, 2, 3, 4, 5, 6, 7, time.FixedZone("", -(5*60+45)*60))} {
		for _, got := range []time.Time{roundTrip(t, want), roundTrip(t, wrapped{want}).Time} {
			if got.Format(time.RFC3339Nano) != want.Format(time.RFC3339Nano) {
				t.Errorf("%v came back as %v", want, got)
			}
		}
	}
}

func refused[V any](t *testing.T, words ...string) {
	t.Helper()
	_, err := codec.NewCBOR[V]()
	for _, word := range append(words, "set Codec") {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("%v: got error %v, want one with %q", reflect.TypeFor[V](), err, word)
		}
	}
}

func TestLossyTypesAreRefused(t *testing.T) {
	type secret struct{ pin int }
	type sparse struct {
		N int `json:",omitempty"`
	}
	type Sparse = sparse
	type Loop struct{ *Base }
	refused[any](t, "interface")
	refused[struct{ Rows []map[string]*secret }](t, ".Rows[][].pin is unexported")
	refused[struct{ Err error }](t, ".Err is an interface")
	refused[struct{ F func() }](t, ".F is a func")
	refused[map[*int]int](t, "pointers for keys")
	refused[struct{ *hidden }](t, ".hidden is unexported")
	refused[struct{ *Sparse }](t, ".Sparse is an embedded pointer")
	refused[struct {
		Hash string `json:"-"`
	}](t, ".Hash is skipped", "`cbor:\"Hash\"`")
	refused[struct {
		Tags []string `json:"tags,omitempty"`
	}](t, ".Tags is tagged omitempty")
	refused[struct {
		Loop
		ID string
	}](t, ".ID has the same encoded name", ".Loop.Base.ID")
	refused[struct {
		time.Time
		Note string
	}](t, ".Note would be lost")
	refused[struct {
		Price money
		Extra any
	}](t, ".Extra is an interface")
	refused[struct {
		O optional
		N big.Int
	}](t, ".N cannot be stored beside")
	_ = secret{}.pin
}

func unencodable[V any](t *testing.T, v V) {
	t.Helper()
	if _, err := mustCBOR[V](t).Marshal(v); err == nil {
		t.Errorf("a %T that cannot come back equal was encoded", v)
	}
}

func TestLossyValuesAreRefused(t *testing.T) {
	loop := &node{}
	loop.Next = loop
	unencodable(t, loop)
	kids := map[string][]node{}
	kids["a"] = []node{{Kids: kids}, {Kids: kids}}
	unencodable(t, node{Kids: kids})
	unencodable(t, new([]int))
	unencodable(t, new(*int))
	unencodable(t, []*time.Time{{}})
	unencodable(t, map[int]time.Time{1: time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)})
	unencodable(t, time.Date(1900, 1, 1, 0, 0, 0, 0, time.FixedZone("LMT", 1172)))
	unencodable(t, struct {
		F float64 `json:",omitempty"`
	}{math.Copysign(0, -1)})
}

func TestPanicInUnmarshalIsAnError(t *testing.T) {
	if _, err := mustCBOR[touchy](t).Unmarshal([]byte{0x40}); err == nil {
		t.Error("no error")
	}
}

// record encodes to about 200 bytes.
type record struct {
	ID      int64
	Name    string
	Email   string
	Bio     string
	Roles   []string
	Score   float64
	Created time.Time
	Parent  *record
}

var sample = record{
	ID: 123456, Name: "Sample User", Email: "user@example.com", Bio: strings.Repeat("x", 60),
	Roles: []string{"admin", "billing"}, Score: 4.5, Created: time.Unix(1_700_000_000, 1).UTC(),
}

func FuzzUnmarshal(f *testing.F) {
	c := mustCBOR[record](f)
	seed, _ := c.Marshal(sample)
	f.Add(seed)
	f.Add([]byte{0x9b, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := c.Unmarshal(data); err != nil && strings.Contains(err.Error(), "panicked") {
			t.Fatal(err)
		}
	})
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("a", int64(-1), uint64(1), int64(1e9), int16(90))
	f.Fuzz(func(t *testing.T, s string, n int64, bits uint64, nanos int64, minutes int16) {
		created := time.Unix(0, nanos).In(time.FixedZone("", int(minutes)%1440*60))
		got := roundTrip(t, record{ID: n, Name: s, Score: math.Float64frombits(bits), Created: created})
		if got.ID != n || got.Name != s || math.Float64bits(got.Score) != bits ||
			got.Created.Format(time.RFC3339Nano) != created.Format(time.RFC3339Nano) {
			t.Fatalf("came back as %+v", got)
		}
	})
}

func BenchmarkMarshal(b *testing.B) {
	c := mustCBOR[record](b)
	for b.Loop() {
		if _, err := c.Marshal(sample); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkUnmarshal(b *testing.B) {
	c := mustCBOR[record](b)
	data, _ := c.Marshal(sample)
	for b.Loop() {
		if _, err := c.Unmarshal(data); err != nil {
			b.Fatal(err)
		}
	}
}
