package codec

import (
	"errors"
	"math"
	"reflect"
	"time"
)

// A guard refuses the values of one type that would not decode equal. It is nil
// for a type that has none, so most types pay nothing. depth counts the levels
// of CBOR nesting above v.
type guard func(v reflect.Value, depth int) error

// maxDepth is a little under the deepest nesting that the decoder reads.
const maxDepth = 65000

var (
	errTooDeep       = errors.New("the value contains itself, or is nested more than 65000 deep")
	errTime          = errors.New("a time.Time is outside the years 0 to 9999, or its offset is not whole minutes under a day")
	errPointerToNull = errors.New("a pointer to nil or to the zero time.Time would come back as a nil pointer")
	errNegativeZero  = errors.New("a float of -0 in a field that is omitted when empty would come back as 0")
)

// guardRecursion stands where a type contains itself. The encoder would follow
// a cycle until the stack overflowed, which ends the process.
func guardRecursion(whole *guard) guard {
	return func(v reflect.Value, depth int) error {
		if depth > maxDepth {
			return errTooDeep
		}
		return (*whole)(v, depth)
	}
}

// guardTime refuses what RFC 3339 cannot say.
func guardTime(v reflect.Value, _ int) error {
	t, _ := reflect.TypeAssert[time.Time](v)
	const day = 24 * 60 * 60
	if _, offset := t.Zone(); offset%60 != 0 || offset <= -day || offset >= day || t.Year() < 0 || t.Year() > 9999 {
		return errTime
	}
	return nil
}

func guardOmittedFloat(v reflect.Value, _ int) error {
	if f := v.Float(); f == 0 && math.Signbit(f) {
		return errNegativeZero
	}
	return nil
}

func guardPointer(target reflect.Type, elem guard) guard {
	var null func(reflect.Value) bool // whether the target is encoded as null, like a nil pointer
	switch kind := target.Kind(); {
	case target == timeType:
		null = func(v reflect.Value) bool { t, _ := reflect.TypeAssert[time.Time](v); return t.IsZero() }
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
		null = reflect.Value.IsNil
	case elem == nil:
		return nil
	}
	return func(v reflect.Value, depth int) error {
		switch {
		case v.IsNil():
			return nil
		case null != nil && null(v.Elem()):
			return errPointerToNull
		case elem == nil:
			return nil
		}
		return elem(v.Elem(), depth)
	}
}

func guardElements(elem guard) guard {
	if elem == nil {
		return nil
	}
	return func(v reflect.Value, depth int) error {
		for i := range v.Len() {
			if err := elem(v.Index(i), depth+1); err != nil {
				return err
			}
		}
		return nil
	}
}

func guardMap(key, elem guard) guard {
	if key == nil && elem == nil {
		return nil
	}
	return func(v reflect.Value, depth int) (err error) {
		for pair := v.MapRange(); err == nil && pair.Next(); {
			if key != nil {
				err = key(pair.Key(), depth+1)
			}
			if elem != nil && err == nil {
				err = elem(pair.Value(), depth+1)
			}
		}
		return err
	}
}

type fieldGuard struct {
	index int
	guard guard
}

func guardFields(fields []fieldGuard) guard {
	if len(fields) == 0 {
		return nil
	}
	return func(v reflect.Value, depth int) error {
		for _, f := range fields {
			if err := f.guard(v.Field(f.index), depth+1); err != nil {
				return err
			}
		}
		return nil
	}
}
