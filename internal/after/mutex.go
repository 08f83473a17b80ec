// Package after has a lock that keeps user code from running under it.
package after

import (
	"sync"

	"github.com/rebound-go/rebound/internal/fifo"
)

// Mutex is a sync.Mutex whose holder can have functions called once it is unlocked. They
// run one at a time and in order, so one that finds another running is left to that one's
// goroutine. The zero Mutex is ready.
type Mutex struct {
	mu      sync.Mutex
	calls   fifo.Ring[func()]
	calling bool
}

// Lock locks m.
func (m *Mutex) Lock() { m.mu.Lock() }

// Later has f called after Unlock. The caller holds the lock.
func (m *Mutex) Later(f func()) { m.calls.Push(f) }

// Unlock unlocks m, and makes the calls that are due. A panic in one does not skip the others.
func (m *Mutex) Unlock() {
	if m.calling || m.calls.Len() == 0 {
		m.mu.Unlock()
		return
	}
	m.callAll()
}

func (m *Mutex) callAll() {
	m.calling = true
	defer func() {
		m.calling = false
		m.Unlock()
	}()
	for m.calls.Len() > 0 {
		m.callUnlocked(m.calls.Pop())
	}
}

func (m *Mutex) callUnlocked(f func()) {
	m.mu.Unlock()
	defer m.mu.Lock()
	f()
}
