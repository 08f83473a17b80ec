// Package moves finds out where a handler has moved the elements of a slice that it
// was lent, though it may also have edited them.
package moves

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Unknown is the origin of an element that cannot be told from another.
const Unknown = -1

// Origins returns, for each element of after, its index in before, or Unknown. The
// slices have the same length.
//
// An element that is unchanged and in its place has not moved. Any other is recognised by
// the fields that were not edited, which are those that have the same values as before,
// in whatever order. What a field points to is never read.
func Origins[T any](before, after []T) []int {
	was, is := fieldsOfAll(before), fieldsOfAll(after)
	edited := editedFields(was, is)
	origins := make([]int, len(after))
	from, to := map[string][]int{}, map[string][]int{}
	for i := range origins {
		origins[i] = i
		if !slices.Equal(was[i], is[i]) {
			origins[i] = Unknown
			old, now := identity(was[i], edited), identity(is[i], edited)
			from[old], to[now] = append(from[old], i), append(to[now], i)
		}
	}
	if !maps.EqualFunc(from, to, func(a, b []int) bool { return len(a) == len(b) }) {
		return origins // Values have passed from one element to another.
	}
	for id, places := range to {
		// Elements that are equal in every field may stand for each other.
		if len(places) == 1 || len(edited) == 0 {
			for n, i := range places {
				origins[i] = from[id][n]
			}
		}
	}
	return origins
}

func editedFields(was, is [][]string) map[int]bool {
	type value struct {
		field int
		text  string
	}
	surplus := map[value]int{}
	for i := range was {
		for f := range was[i] {
			surplus[value{f, was[i][f]}]++
			surplus[value{f, is[i][f]}]--
		}
	}
	edited := map[int]bool{}
	for v, n := range surplus {
		if n != 0 {
			edited[v.field] = true
		}
	}
	return edited
}

func identity(fields []string, edited map[int]bool) string {
	var id strings.Builder
	for f, text := range fields {
		if !edited[f] {
			fmt.Fprintf(&id, "%d:%s", len(text), text)
		}
	}
	return id.String()
}

func fieldsOfAll[T any](values []T) [][]string {
	all := make([][]string, len(values))
	for i := range values {
		all[i] = appendFields(nil, reflect.ValueOf(&values[i]).Elem())
	}
	return all
}

// appendFields adds a text for each field of v. Every value of one type has as many.
func appendFields(fields []string, v reflect.Value) []string {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fields = appendFields(fields, v.Field(i))
		}
		return fields
	case reflect.Array:
		var elements []string
		for i := range v.Len() {
			elements = appendFields(elements, v.Index(i))
		}
		return append(fields, identity(elements, nil))
	case reflect.Interface:
		if v.IsNil() {
			return append(fields, "")
		}
		return append(fields, identity(appendFields([]string{v.Elem().Type().String()}, v.Elem()), nil))
	case reflect.Slice:
		return append(fields, fmt.Sprint(v.Pointer(), v.Len()))
	case reflect.Pointer, reflect.Map, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return append(fields, fmt.Sprint(v.Pointer()))
	case reflect.String:
		return append(fields, v.String())
	}
	return append(fields, fmt.Sprint(number(v)))
}

// number returns a number or a boolean without the methods of its type, since its
// String may hide it.
func number(v reflect.Value) any {
	switch {
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return v.Uint()
	case v.CanFloat():
		return v.Float()
	case v.CanComplex():
		return v.Complex()
	}
	return v.Bool()
}
