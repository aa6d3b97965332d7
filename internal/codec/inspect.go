package codec

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// A form is a way in which a type marshals itself, in the encoder's order of preference.
type form int

const (
	cborForm form = iota
	binaryForm
	textForm
	jsonForm
)

var forms = [...]struct {
	name               string
	marshal, unmarshal reflect.Type
}{
	cborForm:   {"CBOR", reflect.TypeFor[cbor.Marshaler](), reflect.TypeFor[cbor.Unmarshaler]()},
	binaryForm: {"Binary", reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler]()},
	textForm:   {"Text", reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()},
	jsonForm:   {"JSON", reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler]()},
}

var (
	timeType   = reflect.TypeFor[time.Time]()
	bigIntType = reflect.TypeFor[big.Int]()
	zeroerType = reflect.TypeFor[interface{ IsZero() bool }]()

	errNeedsLaterForm = errors.New("it marshals itself only as text or JSON")
)

// has reports whether t or *t has the methods of iface.
func has(t, iface reflect.Type) bool {
	return t.Implements(iface) || reflect.PointerTo(t).Implements(iface)
}

func refuse(path, problem, remedy string) error {
	return fmt.Errorf("%s %s: %s, or set Codec", path, problem, remedy)
}

// An inspector walks a type the way the CBOR library will.
type inspector struct {
	upTo   form
	guards map[reflect.Type]*guard // of the types met so far
	open   map[reflect.Type]bool   // the types being walked
}

// inspect checks that t keeps its data when forms up to upTo are used, and
// returns the guard for its values.
func inspect(t reflect.Type, upTo form) (guard, error) {
	in := inspector{upTo, map[reflect.Type]*guard{}, map[reflect.Type]bool{}}
	return in.visit(t, t.String())
}

func (in inspector) visit(t reflect.Type, path string) (guard, error) {
	if g, met := in.guards[t]; met {
		if in.open[t] {
			return guardRecursion(g), nil
		}
		return *g, nil
	}
	g := new(guard)
	in.guards[t], in.open[t] = g, true
	defer delete(in.open, t)
	var err error
	*g, err = in.walk(t, path)
	if err != nil && in.marshalsLater(t) {
		err = fmt.Errorf("%w (%w)", err, errNeedsLaterForm)
	}
	return *g, err
}

func (in inspector) marshalsLater(t reflect.Type) bool {
	for _, f := range forms[in.upTo+1:] {
		if t.Kind() != reflect.Pointer && has(t, f.marshal) && has(t, f.unmarshal) {
			return true
		}
	}
	return false
}

func (in inspector) walk(t reflect.Type, path string) (guard, error) {
	if t == timeType {
		return guardTime, nil
	}
	if t.Kind() == reflect.Interface {
		return nil, refuse(path, "is an interface, so what it holds would come back as another type", "use a concrete type")
	}
	if self, err := in.marshalsItself(t, path); self || err != nil {
		return nil, err
	}
	switch t.Kind() {
	case reflect.Pointer:
		elem, err := in.visit(t.Elem(), path)
		return guardPointer(t.Elem(), elem), err
	case reflect.Slice, reflect.Array:
		elem, err := in.visit(t.Elem(), path+"[]")
		return guardElements(elem), err
	case reflect.Map:
		if t.Key().Kind() == reflect.Pointer {
			return nil, refuse(path, "has pointers for keys, which mean nothing to another process", "key it by value")
		}
		key, keyErr := in.visit(t.Key(), path+"[key]")
		elem, elemErr := in.visit(t.Elem(), path+"[]")
		return guardMap(key, elem), cmp.Or(keyErr, elemErr)
	case reflect.Struct:
		s := structWalk{inspector: in, names: map[string]string{}, flattening: map[reflect.Type]bool{}}
		if blank, ok := t.FieldByName("_"); ok {
			s.positional = strings.Contains(blank.Tag.Get("cbor"), "array")
		}
		return s.fields(t, path)
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		return nil, refuse(path, "is a "+t.Kind().String()+", which CBOR cannot hold", "change its type")
	default:
		return nil, nil
	}
}

// marshalsItself reports whether the library will leave t to its own methods,
// and refuses methods that cannot bring the whole value back.
func (in inspector) marshalsItself(t reflect.Type, path string) (bool, error) {
	if t.Kind() == reflect.Pointer {
		return false, nil
	}
	for i, f := range forms[:in.upTo+1] {
		writes, reads := has(t, f.marshal), has(t, f.unmarshal)
		if t == bigIntType {
			writes, reads = true, true // the library does both
		}
		if !writes && !reads {
			continue
		}
		if err := refusePromoted(t, f.marshal, path); err != nil {
			return false, err
		}
		switch {
		case writes != reads:
			return false, refuse(path, fmt.Sprintf("has only one of Marshal%s and Unmarshal%[1]s", f.name), "add the other")
		case in.upTo == jsonForm && form(i) != jsonForm && has(t, forms[jsonForm].unmarshal) && !has(t, forms[cborForm].unmarshal):
			// The library would write this form and read JSON.
			return false, refuse(path, "cannot be stored beside a type that marshals itself only as JSON",
				"give that type MarshalBinary and UnmarshalBinary")
		}
		return true, nil
	}
	return false, nil
}

// refusePromoted refuses a struct that may owe its marshalling method to an
// embedded field, which knows nothing of the other fields.
func refusePromoted(t, marshal reflect.Type, path string) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for f := range t.Fields() {
		if !f.Anonymous || !has(f.Type, marshal) {
			continue
		}
		for other := range t.Fields() {
			if other.Name != f.Name && holdsData(other) {
				return refuse(path+"."+other.Name, "would be lost, as the embedded "+f.Name+" marshals the whole struct",
					"give the embedded field a name")
			}
		}
		if f.Type.Kind() != reflect.Struct {
			return refuse(path+"."+f.Name, "is embedded and marshals the whole struct, but cannot be filled in when read",
				"give the field a name")
		}
		return refusePromoted(f.Type, marshal, path+"."+f.Name)
	}
	return nil
}

func holdsData(f reflect.StructField) bool { return f.Name != "_" && f.Type.Size() > 0 }

// A structWalk covers one struct and the embedded structs that are flattened into it.
type structWalk struct {
	inspector
	positional bool              // encoded as an array
	names      map[string]string // the path of the field that has each encoded name
	flattening map[reflect.Type]bool
	written    int // fields so far that are never omitted
}

func (s *structWalk) fields(t reflect.Type, path string) (guard, error) {
	s.flattening[t] = true
	defer delete(s.flattening, t)
	var guards []fieldGuard
	for f := range t.Fields() {
		g, err := s.field(f, path+"."+f.Name)
		if err != nil {
			return nil, err
		}
		if g != nil {
			guards = append(guards, fieldGuard{f.Index[0], g})
		}
	}
	return guardFields(guards), nil
}

func (s *structWalk) field(f reflect.StructField, path string) (guard, error) {
	tag := cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json"))
	name, rest, _ := strings.Cut(tag, ",")
	options := strings.Split(rest, ",")
	target := f.Type
	if target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	embedded := f.Anonymous && target.Kind() == reflect.Struct
	retag := fmt.Sprintf("tag it `cbor:%q`", f.Name)

	switch {
	case !holdsData(f) && (tag == "-" || !f.IsExported()):
		return nil, nil
	case !f.IsExported() && (!embedded || target != f.Type):
		return nil, refuse(path, "is unexported and would be lost", "export it, give its struct MarshalBinary and UnmarshalBinary")
	case tag == "-":
		return nil, refuse(path, `is skipped by its "-" tag and would be lost`, retag)
	case embedded && name == "":
		return s.flatten(f.Type, target, path, retag)
	}

	name = cmp.Or(name, f.Name)
	if other, taken := s.names[name]; taken {
		return nil, refuse(path, "has the same encoded name as "+other+", so one would be lost", "give one another name in a cbor tag")
	}
	s.names[name] = path

	omitEmpty, omitZero := slices.Contains(options, "omitempty"), slices.Contains(options, "omitzero")
	switch kind := f.Type.Kind(); {
	case s.positional || !omitEmpty && !omitZero:
		s.written++
	case omitEmpty && (kind == reflect.Slice || kind == reflect.Map):
		return nil, refuse(path, "is tagged omitempty, so empty would come back as nil", retag)
	case omitZero && target != timeType && has(f.Type, zeroerType):
		return nil, refuse(path, "is tagged omitzero, so what its IsZero method accepts would be lost", retag)
	case kind == reflect.Float32 || kind == reflect.Float64:
		_, err := s.visit(f.Type, path)
		return guardOmittedFloat, err
	}
	return s.visit(f.Type, path)
}

// flatten walks an embedded field of type t, which is target or a pointer to it.
func (s *structWalk) flatten(t, target reflect.Type, path, retag string) (guard, error) {
	if s.flattening[target] {
		return nil, refuse(path, "embeds its own struct and would be lost", retag)
	}
	before := s.written
	g, err := s.fields(target, path)
	if err != nil || t == target {
		return g, err
	}
	if s.positional || s.written == before {
		return nil, refuse(path, "is an embedded pointer whose nil and empty would look alike", retag)
	}
	s.written = before // they are left out when the pointer is nil
	return guardPointer(target, g), nil
}
