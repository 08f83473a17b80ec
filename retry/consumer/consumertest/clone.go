package consumertest

import "reflect"

// cloner returns the function that copies a message as a real broker's wire does, or
// nil if T has no memory that two messages could share.
func cloner[T any]() func(Message[T]) Message[T] {
	if !shares(reflect.TypeFor[T]()) {
		return nil
	}
	return func(m Message[T]) Message[T] {
		detach(reflect.ValueOf(&m.Value).Elem(), map[reference]reflect.Value{})
		return m
	}
}

// shares reports whether values of type t refer to memory that detach copies.
func shares(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return true
	case reflect.Array:
		return shares(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() && shares(field.Type) {
				return true
			}
		}
	}
	return false
}

// reference is memory that has been copied already, as it has in a cycle.
type reference struct {
	t       reflect.Type
	address uintptr
	length  int
}

// detach replaces all that v refers to through exported fields by copies.
func detach(v reflect.Value, copies map[reference]reflect.Value) {
	if !v.CanSet() || !shares(v.Type()) || v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			detach(field, copies)
		}
	case reflect.Array:
		detachElements(v, copies)
	case reflect.Interface:
		v.Set(detached(v.Elem(), copies))
	default:
		v.Set(copyOf(v, copies))
	}
}

func detachElements(v reflect.Value, copies map[reference]reflect.Value) {
	if shares(v.Type().Elem()) {
		for i := range v.Len() {
			detach(v.Index(i), copies)
		}
	}
}

func detached(v reflect.Value, copies map[reference]reflect.Value) reflect.Value {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	detach(own, copies)
	return own
}

// copyOf copies a pointer, a slice or a map.
func copyOf(v reflect.Value, copies map[reference]reflect.Value) reflect.Value {
	key := reference{t: v.Type(), address: v.Pointer()}
	if v.Kind() == reflect.Slice {
		key.length = v.Len()
	}
	if known, ok := copies[key]; ok {
		return known
	}
	switch v.Kind() {
	case reflect.Pointer:
		copies[key] = reflect.New(v.Type().Elem())
		copies[key].Elem().Set(v.Elem())
		detach(copies[key].Elem(), copies)
	case reflect.Slice:
		copies[key] = reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
		detachElements(copies[key], copies)
	default:
		copies[key] = reflect.MakeMap(v.Type())
		for k, element := range v.Seq2() {
			copies[key].SetMapIndex(k, detached(element, copies))
		}
	}
	return copies[key]
}
