package chaos

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"time"
)

// process is a broker or a member that is running.
type process struct {
	name     string
	cmd      *exec.Cmd
	stdin    io.Closer
	expected atomic.Bool // the driver has asked it to end
	ended    chan struct{}
}

// start runs cmd with its output added to the file at logPath. If the process ends
// unasked, start's goroutine calls died.
func start(name string, cmd *exec.Cmd, logPath string, died func(error)) (*process, error) {
	output, err := os.OpenFile(logPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }() // The process has a copy of its own.
	cmd.Stdout, cmd.Stderr = output, output
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p := &process{name: name, cmd: cmd, stdin: stdin, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // ProcessState says the same.
		if !p.expected.Load() {
			died(fmt.Errorf("%s ended by itself (%v), see %s", name, cmd.ProcessState, logPath))
		}
	}()
	return p, nil
}

func (p *process) kill() {
	p.expected.Store(true)
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.ended
}

// stop asks the process to end, and kills it if it has not within patience.
func (p *process) stop(ask func() error, patience time.Duration) error {
	p.expected.Store(true)
	err := ask()
	select {
	case <-p.ended:
		return err
	case <-time.After(patience):
		p.kill()
		return errors.Join(err, fmt.Errorf("%s did not stop within %v", p.name, patience))
	}
}
