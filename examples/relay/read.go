package main

import (
	"context"
	"io"
	"time"
)

// readUnlessDone is a Read that gives up when ctx ends.
func readUnlessDone(ctx context.Context, input io.Reader, p []byte) (int, error) {
	ready := awaitInput(ctx, input)
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case ready:
		return input.Read(p)
	}

	// This read may block, and nothing can interrupt it. It can only be left behind.
	var n int
	var err error
	buffer, done := make([]byte, len(p)), make(chan struct{})
	go func() {
		defer close(done)
		n, err = input.Read(buffer)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(250 * time.Millisecond):
			return 0, ctx.Err()
		}
	}
	return copy(p, buffer[:n]), err
}
