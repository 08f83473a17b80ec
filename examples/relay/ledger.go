package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/rebound-go/rebound/retry"
)

// ledger accounts for all that was read: each line ends up delivered, or written
// out. It is safe for concurrent use.
type ledger struct {
	mu      sync.Mutex
	out     output
	pending map[int]line
	rest    line // what was read after the last whole line

	deliveries, failures, retries int
}

func newLedger(stdout, stderr io.Writer) *ledger {
	return &ledger{out: newOutput(stdout, stderr), pending: map[int]line{}, rest: line{number: 1}}
}

func (b *ledger) enter(l line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending[l.number] = l
}

func (b *ledger) enterRest(rest line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rest = rest
}

func (b *ledger) retried() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.retries++
}

func (b *ledger) delivered(l line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deliveries++
	delete(b.pending, l.number)
}

// fail writes l out. It returns an error if standard output has failed.
func (b *ledger) fail(l line, reason error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writeOut(l, "\n", retry.ErrorText(reason))
	return b.out.broken
}

// close writes out the lines that were cut off, and the summary. err is how the
// pipeline ended.
func (b *ledger) close(err error) (allDelivered bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, number := range slices.Sorted(maps.Keys(b.pending)) {
		b.writeOut(b.pending[number], "\n", "cut off")
	}
	if len(bytes.TrimSpace(b.rest.text)) > 0 {
		// No newline is added, so that the unread input can be joined to it.
		b.writeOut(b.rest, "", "not sent; written out as far as it was read")
	}
	lastRead := b.rest.number - 1 + bytes.Count(b.rest.text, []byte("\n"))
	b.out.close()
	if errors.Is(err, context.Canceled) {
		b.out.print(fmt.Sprintf("interrupted: reading stopped after line %d", lastRead))
	} else if err != nil {
		b.out.print(fmt.Sprintf("%s\nreading stopped after line %d", retry.ErrorText(err), lastRead))
	}
	b.out.print(b.summary())
	return err == nil && b.failures == 0
}

func (b *ledger) say(message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.out.print(message)
}

func (b *ledger) showProgress() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.out.showProgress(b.summary())
}

func (b *ledger) writeOut(l line, ending, reason string) {
	b.failures++
	delete(b.pending, l.number)
	b.out.print(fmt.Sprintf("%v: %s", l, reason))
	b.out.keep(l, slices.Concat(l.text, []byte(ending)))
}

func (b *ledger) summary() string {
	return fmt.Sprintf("%d delivered, %d failed, %d retries", b.deliveries, b.failures, b.retries)
}
