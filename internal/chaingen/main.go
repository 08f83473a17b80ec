// Chaingen writes the methods that let a pipeline read from left to right. Each calls the
// function of the same name, and has its doc comment. From the repository's root, run
//
//	go run ./internal/chaingen
//
// The methods need Go 1.27, but this program does not. It writes text that is already
// formatted, because go/format in Go 1.26 cannot parse a generic method.
package main

import (
	"log"
	"os"
)

const module = "github.com/rebound-go/rebound"

// A chain is a type that gets a method for each function whose first argument is a stream.
type chain struct {
	file     string // the file to write, from the repository's root
	pkg      string // that file's package
	receiver string // the type, which has one type parameter
	stream   string // the type of a stream, as the functions spell it
	origins  []origin
}

// An origin is a package of functions.
type origin struct {
	dir     string
	renamed map[string]string // the method for a function, where the names differ
}

var chains = []chain{
	{file: "stream_methods.go", pkg: "rebound", receiver: "Stream", stream: "observable.Observable", origins: []origin{
		{dir: "operators"},
		{dir: "retry", renamed: map[string]string{"Stream": "Retry"}},
	}},
	{file: "retry/flow/methods.go", pkg: "flow", receiver: "Flow", stream: "Flow", origins: []origin{{dir: "retry/flow"}}},
}

// wraps reports whether the receiver stands for another type, to which it is converted.
// Otherwise the functions take the receiver itself, and are in its package.
func (c chain) wraps() bool { return c.stream != c.receiver }

func main() {
	log.SetFlags(0)
	for _, c := range chains {
		text, err := c.generate(".")
		if err == nil {
			err = os.WriteFile(c.file, []byte(text), 0o644)
		}
		if err != nil {
			log.Fatal("chaingen: ", err)
		}
	}
}
