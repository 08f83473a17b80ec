// This program has a type whose functions are in its own package.
package main

import (
	"slices"

	"github.com/rebound-go/rebound/internal/check"
)

type List[T any] struct{ values []T }

// Map applies fn to each value.
func Map[T, R any](l List[T], fn func(T) R) (mapped List[R]) {
	check.NotNil("main.Map", "fn", fn != nil)
	for _, v := range l.values {
		mapped.values = append(mapped.values, fn(v))
	}
	return mapped
}

// Skip drops n values.
func Skip[T any](l List[T], n int) List[T] { return List[T]{l.values[n:]} }

// Gather makes groups, which [Map] can then take.
func Gather[T any](l List[T], size int) List[[]T] { return gather[T, []T](l, size) }

func gather[T any, Out []T](l List[T], size int) (groups List[Out]) {
	for group := range slices.Chunk(l.values, size) {
		groups.values = append(groups.values, Out(group))
	}
	return groups
}
