// Package deep copies values of any type.
package deep

import (
	"reflect"
	"unsafe"
)

// Seeder returns a function that gives each subscription its own seed: one that shares no
// map or slice with another, except behind a pointer. Any goroutine may call it.
func Seeder[T any](seed T) func() T {
	if clone := cloner[T](allFields); clone != nil {
		return func() T { return clone(seed) }
	}
	return func() T { return seed }
}

// Wire returns a function that copies a value as sending it would: all that it refers to
// through exported fields. It returns nil if an assignment does that already.
func Wire[T any]() func(T) T { return cloner[T](pointers) }

// reach is what a copy goes into, besides maps, slices and exported fields.
type reach uint8

const (
	allFields reach = iota
	pointers
)

func cloner[T any](r reach) func(T) T {
	if !r.mayShare(reflect.TypeFor[T]()) {
		return nil
	}
	return func(v T) T {
		copies{r, map[original]reflect.Value{}}.detach(reflect.ValueOf(&v).Elem())
		return v
	}
}

// mayShare reports whether an assignment of that type may leave something shared.
func (r reach) mayShare(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Map, reflect.Slice, reflect.Interface:
		return true
	case reflect.Pointer:
		return r == pointers
	case reflect.Array:
		return r.mayShare(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if r.enters(field) && r.mayShare(field.Type) {
				return true
			}
		}
	}
	return false
}

func (r reach) enters(field reflect.StructField) bool { return r == allFields || field.IsExported() }

// copies has each copy so far, since a value may contain itself.
type copies struct {
	reach
	made map[original]reflect.Value
}

type original struct {
	typ    reflect.Type
	data   unsafe.Pointer
	length int
}

// detach replaces what v refers to with copies. v must be addressable.
func (c copies) detach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Map, reflect.Slice:
		if !v.IsNil() {
			v.Set(c.of(v))
		}
	case reflect.Pointer:
		if !v.IsNil() && c.reach == pointers {
			v.Set(c.behind(v))
		}
	case reflect.Interface:
		if !v.IsNil() {
			v.Set(c.detached(v.Elem()))
		}
	case reflect.Array:
		c.detachElements(v)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if c.enters(field) { // Only by its address can a field be set that is not exported.
				c.detach(reflect.NewAt(field.Type, value.Addr().UnsafePointer()).Elem())
			}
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
	if c.mayShare(v.Type().Elem()) {
		for i := range v.Len() {
			c.detach(v.Index(i))
		}
	}
}

// of returns the copy of a map or a slice.
func (c copies) of(v reflect.Value) reflect.Value {
	key := original{v.Type(), v.UnsafePointer(), v.Len()}
	if known, ok := c.made[key]; ok {
		return known
	}
	if v.Kind() == reflect.Slice {
		own := reflect.MakeSlice(v.Type(), v.Len(), v.Cap())
		c.made[key] = own
		reflect.Copy(own, v)
		c.detachElements(own)
		return own
	}
	own := reflect.MakeMapWithSize(v.Type(), v.Len())
	c.made[key] = own
	for k, element := range v.Seq2() {
		own.SetMapIndex(k, c.detached(element))
	}
	return own
}

// behind returns a pointer to a copy of what v points to.
func (c copies) behind(v reflect.Value) reflect.Value {
	key := original{typ: v.Type(), data: v.UnsafePointer()}
	if known, ok := c.made[key]; ok {
		return known
	}
	own := reflect.New(v.Type().Elem())
	c.made[key] = own
	own.Elem().Set(v.Elem())
	c.detach(own.Elem())
	return own
}
