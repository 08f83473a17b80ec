// Package operators transforms, combines and times streams.
//
// An operator is a function that takes its source first, so Go infers the type
// arguments. All keep the contract in package observable's documentation; each
// comment here says only what is particular to one. Where nothing else is said,
// an operator behaves as its namesake in RxJS 7.
//
// To write an operator of your own, use [Process].
//
// In the diagrams time runs to the right, a letter is a value, "|" is completion and "#"
// is an error. Events in parentheses come at one instant. "^" is where a subscriber
// joins, and "!" where it leaves.
package operators
