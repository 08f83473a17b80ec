//go:build !linux

package main

import (
	"context"
	"io"
)

// awaitInput cannot tell here whether a read will block.
func awaitInput(context.Context, io.Reader) bool { return false }
