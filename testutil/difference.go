package testutil

import (
	"fmt"
	"math"
	"reflect"
	"time"
)

// difference says where two values part that reflect.DeepEqual finds unequal. Their
// printed forms may not show it.
func difference[T any](want, got T) string {
	return walk{}.compare("value", reflect.ValueOf(&want).Elem(), reflect.ValueOf(&got).Elem())
}

// walk holds the pairs that it has entered, so that a cycle ends.
type walk map[[2]reflect.Value]bool

// compare returns the first difference at or below path, or "".
func (w walk) compare(path string, want, got reflect.Value) string {
	pair := [2]reflect.Value{want, got}
	if w[pair] {
		return ""
	}
	w[pair] = true
	switch want.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map, reflect.Func:
		if want.IsNil() != got.IsNil() {
			return unequal(path, want, got)
		}
		if want.IsNil() {
			return ""
		}
	}
	switch want.Kind() {
	case reflect.Pointer, reflect.Interface:
		if want.Elem().Type() != got.Elem().Type() {
			return fmt.Sprintf("%s: expected type %v, got type %v", path, want.Elem().Type(), got.Elem().Type())
		}
		return w.compare(path, want.Elem(), got.Elem())
	case reflect.Struct:
		return w.compareFields(path, want, got)
	case reflect.Slice, reflect.Array, reflect.Map:
		return w.compareElements(path, want, got)
	case reflect.Func:
		return path + ": functions are equal only if both are nil"
	}
	switch {
	case want.CanFloat() && math.IsNaN(want.Float()):
		return path + ": NaN equals nothing, not even NaN"
	case !want.Equal(got):
		return unequal(path, want, got)
	}
	return ""
}

func (w walk) compareFields(path string, want, got reflect.Value) string {
	if want.Type() == reflect.TypeFor[time.Time]() && want.CanInterface() {
		return compareTimes(path, want.Interface().(time.Time), got.Interface().(time.Time))
	}
	for i := range want.NumField() {
		if found := w.compare(path+"."+want.Type().Field(i).Name, want.Field(i), got.Field(i)); found != "" {
			return found
		}
	}
	return ""
}

func (w walk) compareElements(path string, want, got reflect.Value) string {
	if want.Len() != got.Len() {
		return fmt.Sprintf("%s: expected length %d, got length %d", path, want.Len(), got.Len())
	}
	for key, element := range want.Seq2() {
		var other reflect.Value
		if want.Kind() == reflect.Map {
			other = got.MapIndex(key)
		} else {
			other = got.Index(int(key.Int()))
		}
		at := fmt.Sprintf("%s[%#v]", path, key)
		if !other.IsValid() {
			return at + ": this key is missing"
		}
		if found := w.compare(at, element, other); found != "" {
			return found
		}
	}
	return ""
}

func compareTimes(path string, want, got time.Time) string {
	switch {
	case reflect.DeepEqual(want, got):
		return ""
	case !want.Round(0).Equal(got):
		return fmt.Sprintf("%s: expected %v, got %v", path, want, got)
	case reflect.DeepEqual(want.Round(0), got.Round(0)):
		return path + ": the same instant, with another monotonic reading; Round(0) strips it"
	}
	return path + ": the same instant, with another Location; call UTC on both"
}

func unequal(path string, want, got reflect.Value) string {
	return fmt.Sprintf("%s: expected %#v, got %#v", path, want, got)
}
