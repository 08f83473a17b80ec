package chaos

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// ledger has what became of each message, by its number. It is safe for concurrent use.
type ledger struct {
	mu        sync.Mutex
	published int // the cluster has confirmed the numbers below this
	handled   map[int]int
	dead      map[int]int
	parked    int
	early     []int
}

func newLedger() *ledger { return &ledger{handled: map[int]int{}} }

// note makes a change under the lock.
func (l *ledger) note(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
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

// account is the sum of a ledger.
type account struct {
	published, handled, duplicates, parked   int
	poison, flaky, healthy, duplicateLetters int // of the dead letters
	lost, early                              []int
}

func (l *ledger) account() account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := account{published: l.published, handled: len(l.handled), parked: l.parked, early: slices.Clone(l.early)}
	for times := range maps.Values(l.handled) {
		a.duplicates += times - 1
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
		if l.handled[n] == 0 && l.dead[n] == 0 {
			a.lost = append(a.lost, n)
		}
	}
	return a
}

// check returns the promises that were broken.
func (a account) check() error {
	var broken []error
	if a.published == 0 {
		broken = append(broken, errors.New("nothing was published"))
	}
	if len(a.lost) > 0 {
		broken = append(broken, fmt.Errorf("%d messages were neither handled nor dead-lettered, such as %v", len(a.lost), firstFew(a.lost)))
	}
	if len(a.early) > 0 {
		broken = append(broken, fmt.Errorf("%d parked messages ran before they were due, such as %v", len(a.early), firstFew(a.early)))
	}
	return errors.Join(broken...)
}

func firstFew(numbers []int) []int { return numbers[:min(len(numbers), 20)] }

func (a account) String() string {
	return fmt.Sprintf("%d messages: %d lost, %d handled with %d duplicates, dead letters of %d poison, %d flaky and %d healthy with %d duplicates, %d calls after parking",
		a.published, len(a.lost), a.handled, a.duplicates, a.poison, a.flaky, a.healthy, a.duplicateLetters, a.parked)
}
