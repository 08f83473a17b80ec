package check

import "strings"

// Blame is deferred by a method that only calls the function fn. It puts the method's name
// in the message of a mistake, in place of the function's.
func Blame(method, fn string) {
	switch value := recover().(type) {
	case nil:
	case string:
		problem := strings.TrimPrefix(strings.TrimPrefix(value, method+": "), fn+": ")
		panic(method + ": " + problem)
	default:
		panic(value)
	}
}
