package codec

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"reflect"
)

// Fingerprint returns 16 hexadecimal digits that stand for the shapes of K and V
// and for the labels, such as the codec's name and a version. It is the same in
// every build and on every platform. Renaming or moving a type does not change
// it, unless the type marshals itself; adding, renaming, retagging, retyping or
// reordering a field does.
func Fingerprint[K, V any](labels ...string) string {
	sum := sha256.New()
	s := shape{sum, map[reflect.Type]int{}}
	s.write(reflect.TypeFor[K]())
	s.write(reflect.TypeFor[V]())
	s.printf("%q", labels)
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

type shape struct {
	out  io.Writer
	open map[reflect.Type]int // the depth of each type being written
}

func (s shape) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, format, args...) // writing to a hash cannot fail
}

func (s shape) write(t reflect.Type) {
	if depth, recursive := s.open[t]; recursive {
		s.printf("^%d;", depth)
		return
	}
	s.open[t] = len(s.open)
	defer delete(s.open, t)

	s.printf("%s(", t.Kind())
	defer s.printf(")")
	if t == timeType || t == bigIntType {
		s.printf("%s", t) // their insides and methods vary with the Go release
		return
	}
	for _, f := range forms {
		if t.Kind() != reflect.Pointer && has(t, f.marshal) {
			s.printf("%s marshals %s;", t, f.name)
		}
	}
	switch t.Kind() {
	case reflect.Array:
		s.printf("%d;", t.Len())
		s.write(t.Elem())
	case reflect.Map:
		s.write(t.Key())
		s.write(t.Elem())
	case reflect.Pointer, reflect.Slice:
		s.write(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			s.printf("%s %t %q %q;", f.Name, f.Anonymous, f.Tag.Get("cbor"), f.Tag.Get("json"))
			// What an unexported pointer leads to is another package's business, and may be vast.
			if f.IsExported() || f.Anonymous || f.Type.Kind() != reflect.Pointer {
				s.write(f.Type)
			}
		}
	default:
	}
}
