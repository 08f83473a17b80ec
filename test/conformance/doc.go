// Package conformance holds only tests: random pipelines over int, each with the
// result that RxJS 7.8.2 gave in virtual time. Where Rebound departs from RxJS on
// purpose (a source's error waits for accepted work, and a signal that completes
// fires), the cases follow Rebound.
//
// The cases in replay.jsonl have sources that hold values from before the case begins.
//
// The files in testdata have one case a line. Times are milliseconds, and no two
// timers of a case are due at one instant. The types in the test give the fields.
//
// The program in generator writes those files, and is the only part that needs Node.js:
//
//	cd test/conformance/generator && npm install && npm run generate
//
// A number after the last command is another seed.
package conformance
