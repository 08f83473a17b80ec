package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
)

// maxHeld is how many bytes of lines may be unsettled before reading pauses.
const maxHeld = 64 << 20

// ledger accounts for every line that was read: each ends up delivered, or on
// standard output. It also does all the writing.
type ledger struct {
	stdout, stderr io.Writer
	onTerminal     bool

	mu        sync.Mutex
	room      sync.Cond
	unsettled map[int]line
	held      int
	lastRead  int
	closed    bool

	deliveries, failures, retries int
}

func newLedger(stdout, stderr io.Writer) *ledger {
	b := &ledger{stdout: stdout, stderr: stderr, unsettled: map[int]line{}}
	b.room.L = &b.mu
	file, ok := stderr.(*os.File)
	b.onTerminal = ok && isDevice(file)
	return b
}

func (b *ledger) enter(batch []line, last int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range batch {
		b.unsettled[l.number] = l
		b.held += len(l.text)
	}
	b.lastRead = last
}

func (b *ledger) awaitRoom() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.held > maxHeld && !b.closed {
		b.room.Wait()
	}
	if b.closed {
		return os.ErrClosed
	}
	return nil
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
	b.settle(l)
}

func (b *ledger) fail(l line, reason error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.writeOut(l, reason.Error())
}

// close writes out the lines that were cut off, and the summary. err is how the
// pipeline ended.
func (b *ledger) close(err error) (allDelivered bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.room.Signal()
	for _, number := range slices.Sorted(maps.Keys(b.unsettled)) {
		_ = b.writeOut(b.unsettled[number], "cut off") // It reports its own failure.
	}
	if errors.Is(err, context.Canceled) {
		b.print(fmt.Sprintf("interrupted: reading stopped after line %d", b.lastRead))
	} else if err != nil {
		b.print(fmt.Sprintf("%v\nreading stopped after line %d", err, b.lastRead))
	}
	b.print(b.summary())
	return err == nil && b.failures == 0
}

func (b *ledger) say(message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.print(message)
}

func (b *ledger) showProgress() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.onTerminal {
		b.eraseProgress()
		_, _ = io.WriteString(b.stderr, b.summary())
	}
}

func (b *ledger) writeOut(l line, reason string) error {
	b.failures++
	b.settle(l)
	b.print(fmt.Sprintf("line %d: %s", l.number, reason))
	if _, err := fmt.Fprintf(b.stdout, "%s\n", l.text); err != nil {
		b.print(fmt.Sprintf("line %d: could not be written out: %v", l.number, err))
		return err
	}
	return nil
}

func (b *ledger) settle(l line) {
	delete(b.unsettled, l.number)
	b.held -= len(l.text)
	b.room.Signal()
}

func (b *ledger) summary() string {
	return fmt.Sprintf("%d delivered, %d failed, %d retries", b.deliveries, b.failures, b.retries)
}

func (b *ledger) print(message string) {
	b.eraseProgress()
	_, _ = fmt.Fprintln(b.stderr, message)
}

func (b *ledger) eraseProgress() {
	if b.onTerminal {
		_, _ = io.WriteString(b.stderr, "\r\x1b[K")
	}
}
