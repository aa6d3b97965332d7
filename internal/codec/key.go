package codec

import (
	"fmt"
	"reflect"
	"strconv"
)

// KeyString returns the function that names keys of type K in the shared tier,
// or an error if K has no safe default.
//
// A string is itself and an integer is decimal. An array or struct is its parts
// in order, joined by colons, with a backslash before each colon or backslash in
// a string; an array of bytes is one part, in hexadecimal. The type fixes the
// number of parts, so no two keys share a name.
func KeyString[K comparable]() (func(K) string, error) {
	t := reflect.TypeFor[K]()
	if t.Kind() == reflect.String {
		return func(key K) string { return reflect.ValueOf(key).String() }, nil
	}
	var parts keyParts
	if err := parts.collect(t, t.String(), nil); err != nil {
		return nil, err
	}
	return func(key K) string {
		name := make([]byte, 0, 64)
		for i, route := range parts {
			if i > 0 {
				name = append(name, ':')
			}
			v := reflect.ValueOf(key)
			for _, step := range route {
				if v.Kind() == reflect.Struct {
					v = v.Field(step)
				} else {
					v = v.Index(step)
				}
			}
			name = appendPart(name, v)
		}
		return string(name)
	}, nil
}

// keyParts has, for each part of a key, the field and element indexes that lead to it.
type keyParts [][]int

func (p *keyParts) collect(t reflect.Type, path string, route []int) error {
	route = route[:len(route):len(route)] // siblings must not share what they append
	zero := reflect.Zero(t)
	switch kind := t.Kind(); {
	case kind == reflect.String, kind == reflect.Bool, zero.CanInt(), zero.CanUint() && kind != reflect.Uintptr,
		kind == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		*p = append(*p, route)
	case kind == reflect.Array:
		for i := range t.Len() {
			if err := p.collect(t.Elem(), path+"[]", append(route, i)); err != nil {
				return err
			}
		}
	case kind == reflect.Struct && t != timeType:
		for f := range t.Fields() {
			if f.Name == "_" {
				continue // == ignores it too
			}
			if err := p.collect(f.Type, path+"."+f.Name, append(route, f.Index[0])); err != nil {
				return err
			}
		}
	default:
		return fmt.Errorf("key %s is of type %s, which has no safe default name in the shared tier: set KeyString", path, t)
	}
	return nil
}

func appendPart(name []byte, v reflect.Value) []byte {
	switch {
	case v.CanInt():
		return strconv.AppendInt(name, v.Int(), 10)
	case v.CanUint():
		return strconv.AppendUint(name, v.Uint(), 10)
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(name, v.Bool())
	case v.Kind() == reflect.Array:
		const digits = "0123456789abcdef"
		for i := range v.Len() {
			b := v.Index(i).Uint()
			name = append(name, digits[b>>4], digits[b&15])
		}
		return name
	}
	for _, c := range []byte(v.String()) {
		if c == ':' || c == '\\' {
			name = append(name, '\\')
		}
		name = append(name, c)
	}
	return name
}
