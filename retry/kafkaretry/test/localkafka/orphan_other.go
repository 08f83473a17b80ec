//go:build !linux

package localkafka

import "syscall"

// diesWithParent has nothing to offer on this system.
func diesWithParent() *syscall.SysProcAttr { return nil }
