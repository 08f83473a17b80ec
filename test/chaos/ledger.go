package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
)

// ledger has what became of each message, by its number. It is safe for concurrent use.
type ledger struct {
	mu        sync.Mutex
	published int                   // the cluster has confirmed the numbers below this
	stored    map[int][rowsEach]int // how often each row was stored
	separate  int                   // rows that were stored apart from their message's others, as a flow does
	dead      map[int]int
	parked    int
	early     []int
}

func newLedger() *ledger { return &ledger{stored: map[int][rowsEach]int{}} }

// note makes a change under the lock.
func (l *ledger) note(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// store notes an item's rows. The caller holds the lock.
func (l *ledger) store(it item) {
	times := l.stored[it.Number]
	for _, row := range it.Rows {
		times[row]++
	}
	l.stored[it.Number] = times
	if len(it.Rows) == 1 {
		l.separate++
	}
}

// setDeadLetters replaces what is known of the dead letters.
func (l *ledger) setDeadLetters(payloads [][]byte) error {
	dead := map[int]int{}
	for _, payload := range payloads {
		n, err := strconv.Atoi(string(payload))
		if err != nil {
			return fmt.Errorf("a dead letter's payload is damaged: %w", err)
		}
		dead[n]++
	}
	l.note(func() { l.dead = dead })
	return nil
}

// account is the sum of a ledger. A message is handled once all its rows are stored, and it
// has as many duplicates as the row that has most.
type account struct {
	published, handled, duplicates, parked, separate int
	poison, flaky, healthy, duplicateLetters         int // of the dead letters
	lost, early                                      []int
}

func (l *ledger) account() account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := account{published: l.published, separate: l.separate, parked: l.parked, early: slices.Clone(l.early)}
	for n, times := range l.stored {
		if l.isHandled(n) {
			a.handled++
			a.duplicates += slices.Max(times[:]) - 1
		}
	}
	for n, times := range l.dead {
		a.duplicateLetters += times - 1
		switch {
		case isPoison(n):
			a.poison++
		case isFlaky(n):
			a.flaky++
		default:
			a.healthy++
		}
	}
	for n := range l.published {
		if !l.isHandled(n) && l.dead[n] == 0 {
			a.lost = append(a.lost, n)
		}
	}
	return a
}

func (l *ledger) isHandled(n int) bool {
	times := l.stored[n]
	return slices.Min(times[:]) > 0
}

// check returns the promises that were broken.
func (a account) check() error {
	var broken []error
	if a.published == 0 {
		broken = append(broken, errors.New("nothing was published"))
	}
	if len(a.lost) > 0 {
		broken = append(broken, fmt.Errorf("%d messages lack a row and have no dead letter, such as %v", len(a.lost), firstFew(a.lost)))
	}
	if len(a.early) > 0 {
		broken = append(broken, fmt.Errorf("%d parked messages ran before they were due, such as %v", len(a.early), firstFew(a.early)))
	}
	return errors.Join(broken...)
}

func firstFew(numbers []int) []int { return numbers[:min(len(numbers), 20)] }

func (a account) String() string {
	return fmt.Sprintf("%d messages: %d lost, %d handled with %d duplicates, dead letters of %d poison, %d flaky and %d healthy with %d duplicates, %d calls after parking, %d rows stored by flows",
		a.published, len(a.lost), a.handled, a.duplicates, a.poison, a.flaky, a.healthy, a.duplicateLetters, a.parked, a.separate)
}
