package chaos

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync/atomic"
)

// One message in 100 always fails. Half of those fail their whole batch, and the
// service names the others. One in 20 fails twice, so that it is parked.
func isPoison(n int) bool    { return n%100 == 57 }
func spoilsBatch(n int) bool { return n%200 == 57 }
func isFlaky(n int) bool     { return n%20 == 3 }

const flakyFailures = 2

// row is one message in a call to the service.
type row struct {
	Number int
	Parked bool // it has come back from parking
	Early  bool // it is not yet due
}

// service is what the members call. It answers with the indexes of the rows that failed.
type service struct {
	ledger   *ledger
	down     atomic.Bool
	failures map[int]int // of each flaky message, under the ledger's lock
}

func newService(l *ledger) *service { return &service{ledger: l, failures: map[int]int{}} }

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var rows []row
	if err := json.NewDecoder(r.Body).Decode(&rows); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.ledger.note(func() { s.noteParking(rows) })
	switch {
	case s.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case slices.ContainsFunc(rows, func(r row) bool { return spoilsBatch(r.Number) }):
		w.WriteHeader(http.StatusUnprocessableEntity)
	default:
		var failed []int
		s.ledger.note(func() { failed = s.handle(rows) })
		_ = json.NewEncoder(w).Encode(failed) // The member may have been killed.
	}
}

func (s *service) noteParking(rows []row) {
	for _, r := range rows {
		if r.Parked {
			s.ledger.parked++
		}
		if r.Early {
			s.ledger.early = append(s.ledger.early, r.Number)
		}
	}
}

func (s *service) handle(rows []row) (failed []int) {
	for i, r := range rows {
		switch n := r.Number; {
		case isPoison(n):
			failed = append(failed, i)
		case isFlaky(n) && s.failures[n] < flakyFailures:
			s.failures[n]++
			failed = append(failed, i)
		default:
			s.ledger.handled[n]++
		}
	}
	return failed
}
