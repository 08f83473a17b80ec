//go:build !unix

package chaos

import (
	"errors"
	"time"
)

func (p *process) stall(time.Duration) error {
	return errors.New("stalling a process needs the signals of Unix")
}
