// Outage plays half an hour of outage on the virtual clock, without a breaker and with
// one, and prints both timelines. The two runs differ only in their policy.
package main

import (
	"fmt"
	"io"
	"os"
	"testing"
	"time"
)

func main() {
	// Go gives virtual time only to tests, so the program runs as one.
	run := func(t *testing.T) {
		compare(t, os.Stdout, scenario{perSecond: 100, length: 40 * time.Minute, downAt: 2 * time.Minute, upAt: 32 * time.Minute})
		if !t.Failed() {
			os.Exit(0) // before the test's verdict is printed
		}
	}
	testing.Main(func(string, string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "Outage", F: run}}, nil, nil)
}

func compare(t *testing.T, out io.Writer, s scenario) {
	_, _ = fmt.Fprintf(out, "%d messages a second for %v. The service is down from %v to %v.\n"+
		"One message in %d is poison, and gets the same error.\n", s.perSecond, s.length, s.downAt, s.upAt, poisonEvery)
	_, _ = fmt.Fprint(out, "\nWithout a breaker\n", s.play(t, false))
	_, _ = fmt.Fprint(out, "\nWith a breaker\n", s.play(t, true))
}
