package chaos

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync/atomic"
)

// One message in 100 has a row that always fails. Half of those fail their whole batch, and
// the service names the others. One in 20 fails twice, so that it is parked.
func isPoison(n int) bool    { return n%100 == 57 }
func spoilsBatch(n int) bool { return n%200 == 57 }
func isFlaky(n int) bool     { return n%20 == 3 }

const (
	flakyFailures = 2
	rowsEach      = 3 // in a message
	badRow        = 1 // of a poison message
)

func allRows() (rows []int) {
	for row := range rowsEach {
		rows = append(rows, row)
	}
	return rows
}

// item is one message, or a part of one, in a call to the service.
type item struct {
	Number int
	Rows   []int // those to store; with none, the item is only a question
	Parked bool  // it has come back from parking
	Early  bool  // it is not yet due
}

func (it item) hasBadRow() bool { return isPoison(it.Number) && slices.Contains(it.Rows, badRow) }

// service is what the members call. It answers with the indexes of the items that failed.
type service struct {
	ledger   *ledger
	down     atomic.Bool
	failures map[int]int // of each flaky message, under the ledger's lock
}

func newService(l *ledger) *service { return &service{ledger: l, failures: map[int]int{}} }

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var items []item
	if err := json.NewDecoder(r.Body).Decode(&items); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.ledger.note(func() { s.noteParking(items) })
	switch {
	case s.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case slices.ContainsFunc(items, func(it item) bool { return it.hasBadRow() && spoilsBatch(it.Number) }):
		w.WriteHeader(http.StatusUnprocessableEntity)
	default:
		var failed []int
		s.ledger.note(func() { failed = s.handle(items) })
		_ = json.NewEncoder(w).Encode(failed) // The member may have been killed.
	}
}

func (s *service) noteParking(items []item) {
	for _, it := range items {
		if it.Parked {
			s.ledger.parked++
		}
		if it.Early {
			s.ledger.early = append(s.ledger.early, it.Number)
		}
	}
}

func (s *service) handle(items []item) (failed []int) {
	for i, it := range items {
		switch n := it.Number; {
		case it.hasBadRow():
			failed = append(failed, i)
		case isFlaky(n) && s.failures[n] < flakyFailures:
			s.failures[n]++
			failed = append(failed, i)
		default:
			s.ledger.store(it)
		}
	}
	return failed
}
