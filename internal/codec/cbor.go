// Package codec turns keys into strings and values into bytes for the shared tier.
//
// Its invariant is that nothing changes on the way: distinct keys have distinct
// strings, and a value decodes equal to the one encoded. A type that would lose
// data is refused when its codec is made (inspect.go). The few values of an
// accepted type that CBOR cannot hold are refused when encoded (guard.go).
//
// Key strings, fingerprints and the encoding are part of the stored format.
// Nothing here takes a lock.
package codec

import (
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// CBOR is the default codec for values of type V. It is safe for concurrent use.
type CBOR[V any] struct {
	enc   cbor.EncMode
	dec   cbor.DecMode
	guard guard
}

// NewCBOR returns the codec for V, or an error that names the field that would
// lose data and what to do about it.
func NewCBOR[V any]() (*CBOR[V], error) {
	t := reflect.TypeFor[V]()
	var refusal error
	// Text and JSON forms are often made for people and drop detail, so they
	// are used only for a type that cannot be stored without them.
	for _, upTo := range []form{binaryForm, textForm, jsonForm} {
		g, err := inspect(t, upTo)
		if err == nil {
			return newCBOR[V](g, upTo)
		}
		// A type that only lacks a later form is not the one to complain of.
		if refusal == nil || errors.Is(refusal, errNeedsLaterForm) {
			refusal = err
		}
	}
	return nil, refusal
}

func newCBOR[V any](g guard, upTo form) (*CBOR[V], error) {
	encOpts := cbor.EncOptions{
		Time:          cbor.TimeRFC3339Nano,
		NaNConvert:    cbor.NaNConvertNone,
		InfConvert:    cbor.InfConvertNone,
		BigIntConvert: cbor.BigIntConvertNone,
		OmitEmpty:     cbor.OmitEmptyGoValue,
	}
	decOpts := cbor.DecOptions{
		MaxNestedLevels:   math.MaxUint16,
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		UTF8:              cbor.UTF8DecodeInvalid,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		// The fingerprint rules out other shapes, so an unknown field means garbage.
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
	}
	if upTo >= textForm {
		encOpts.TextMarshaler = cbor.TextMarshalerTextString
		decOpts.TextUnmarshaler = cbor.TextUnmarshalerTextString
	}
	if upTo >= jsonForm {
		encOpts.JSONMarshalerTranscoder = wrapJSON{}
		decOpts.JSONUnmarshalerTranscoder = unwrapJSON{}
	}
	enc, encErr := encOpts.EncMode()
	dec, decErr := decOpts.DecMode()
	if err := errors.Join(encErr, decErr); err != nil {
		return nil, err
	}
	return &CBOR[V]{enc: enc, dec: dec, guard: g}, nil
}

// Marshal encodes v. It fails for a value that would not decode equal, such as
// one that contains itself.
func (c *CBOR[V]) Marshal(v V) (data []byte, err error) {
	defer recoverInto(&err)
	if c.guard != nil {
		if err := c.guard(reflect.ValueOf(&v).Elem(), 0); err != nil {
			return nil, err
		}
	}
	return c.enc.Marshal(&v)
}

// Unmarshal decodes what Marshal returned. The value shares no memory with data.
func (c *CBOR[V]) Unmarshal(data []byte) (_ V, err error) {
	defer recoverInto(&err)
	var v, zero V
	if err := c.dec.Unmarshal(data, &v); err != nil {
		return zero, err
	}
	return v, nil
}

// recoverInto makes an error of a panic in a type's own marshalling methods,
// which may never have met garbage.
func recoverInto(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("a marshalling method panicked: %v", p)
	}
}

// wrapJSON and unwrapJSON carry a type's JSON, untouched, in a byte string.
type (
	wrapJSON   struct{}
	unwrapJSON struct{}
)

func (wrapJSON) Transcode(w io.Writer, r io.Reader) error {
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return cbor.NewEncoder(w).Encode(text)
}

func (unwrapJSON) Transcode(w io.Writer, r io.Reader) error {
	var text []byte
	if err := cbor.NewDecoder(r).Decode(&text); err != nil {
		return err
	}
	_, err := w.Write(text)
	return err
}
