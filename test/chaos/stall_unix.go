//go:build unix

package chaos

import (
	"syscall"
	"time"
)

// stall freezes the process for a time. Its connections stay open, and carry nothing.
func (p *process) stall(d time.Duration) error {
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	time.Sleep(d)
	return p.cmd.Process.Signal(syscall.SIGCONT)
}
