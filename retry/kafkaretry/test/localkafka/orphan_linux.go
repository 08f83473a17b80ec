package localkafka

import "syscall"

// diesWithParent keeps a broker from outliving a test that panics or times out.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
