package engine

import (
	"reflect"
	"unsafe"
)

// Seeder returns a function that gives each subscription its own seed: one that shares no
// map or slice with another, except behind a pointer. Any goroutine may call it.
func Seeder[T any](seed T) func() T {
	if !mayShare(reflect.TypeFor[T]()) {
		return func() T { return seed }
	}
	return func() T {
		own := seed
		copies{}.detach(reflect.ValueOf(&own).Elem())
		return own
	}
}

// mayShare reports whether an assignment of that type may leave a map or a slice shared.
func mayShare(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Map, reflect.Slice, reflect.Interface:
		return true
	case reflect.Array:
		return mayShare(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if mayShare(field.Type) {
				return true
			}
		}
	}
	return false
}

// copies has the copy of each map and slice so far, since one may contain itself.
type copies map[original]reflect.Value

type original struct {
	typ    reflect.Type
	data   unsafe.Pointer
	length int
}

// detach replaces the maps and slices in v, which must be addressable, with copies.
func (c copies) detach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Map, reflect.Slice:
		if !v.IsNil() {
			v.Set(c.of(v))
		}
	case reflect.Interface:
		if !v.IsNil() {
			v.Set(c.detached(v.Elem()))
		}
	case reflect.Array:
		c.detachElements(v)
	case reflect.Struct:
		for _, field := range v.Fields() {
			// Only by its address can a field be set that is not exported.
			c.detach(reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem())
		}
	}
}

func (c copies) detached(v reflect.Value) reflect.Value {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	c.detach(own)
	return own
}

func (c copies) detachElements(v reflect.Value) {
	if mayShare(v.Type().Elem()) {
		for i := range v.Len() {
			c.detach(v.Index(i))
		}
	}
}

// of returns the copy of a map or a slice.
func (c copies) of(v reflect.Value) reflect.Value {
	key := original{v.Type(), v.UnsafePointer(), v.Len()}
	if known, ok := c[key]; ok {
		return known
	}
	if v.Kind() == reflect.Slice {
		own := reflect.MakeSlice(v.Type(), v.Len(), v.Cap())
		c[key] = own
		reflect.Copy(own, v)
		c.detachElements(own)
		return own
	}
	own := reflect.MakeMapWithSize(v.Type(), v.Len())
	c[key] = own
	for k, element := range v.Seq2() {
		own.SetMapIndex(k, c.detached(element))
	}
	return own
}
