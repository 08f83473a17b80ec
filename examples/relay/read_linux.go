package main

import (
	"context"
	"io"
	"math/bits"
	"os"
	"syscall"
	"time"
)

// awaitInput waits until a read of input will not block, and reports whether that
// is so. It takes nothing from input, so a stop leaves the bytes to the next reader.
func awaitInput(ctx context.Context, input io.Reader) bool {
	file, ok := input.(*os.File)
	if !ok {
		return false
	}
	fd := file.Fd()
	for ctx.Err() == nil && fd < syscall.FD_SETSIZE {
		var readable syscall.FdSet
		readable.Bits[fd/bits.UintSize] = 1 << (fd % bits.UintSize)
		timeout := syscall.NsecToTimeval(int64(20 * time.Millisecond))
		n, err := syscall.Select(int(fd)+1, &readable, nil, nil, &timeout)
		if n != 0 && err != syscall.EINTR {
			return err == nil
		}
	}
	return false
}
