// Bench measures Rebound beside its peers. From the repository's root,
//
//	go run ./test/bench
//
// prints the medians and ratios, and rewrites the table in docs/performance.md
// and the chart beside it. With -only, it measures less and writes nothing.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
)

// A workload is one piece of work that each contender does in its own way.
type workload struct {
	id, title string
	// want returns the result that n units of work must give.
	want       func(n int) int
	contenders []contender // Rebound's come first
	// held says that the measure is bytes held while the work waits, not time.
	held bool
	// size fixes n. Otherwise n doubles until a run is long enough to time.
	size int
}

type contender struct {
	name string
	run  func(n int) int
}

var workloads = slices.Concat(itemWorkloads, shapeWorkloads, chainWorkloads, callWorkloads, breakerWorkloads, httpWorkloads, waitWorkloads, poolWorkloads, consumerWorkloads, harnessWorkloads)

func main() {
	log.SetFlags(0)
	if task := os.Getenv(childVariable); task != "" {
		child(task)
		return
	}
	only := flag.String("only", "", "measure only the workloads whose id matches this `regexp`")
	rounds := flag.Int("rounds", 7, "alternating runs of each contender")
	outages := flag.Bool("outages", false, "play outages on the virtual clock instead, and rewrite docs/outages.md")
	flag.Parse()
	if *outages {
		compareOutages()
	}
	wanted, err := regexp.Compile(*only)
	if err != nil || *rounds < 1 {
		log.Fatal("bench: -only must be a regular expression, and -rounds at least 1")
	}
	var results []result
	for _, w := range workloads {
		if !wanted.MatchString(w.id) {
			continue
		}
		r, err := measure(w, *rounds)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(r.text())
		results = append(results, r)
	}
	if *only == "" {
		if err := publish("docs", results, *rounds); err != nil {
			log.Fatal(err)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok(err error) { must(0, err) }

func identity(n int) int { return n }
