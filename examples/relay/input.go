package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

const (
	maxLine  = 16 << 20
	readSize = 64 << 10
	bom      = "\uFEFF"
)

var errTooLong = errors.New("longer than 16 MiB")

type line struct {
	number int
	text   []byte
}

// readLines reads on a goroutine of its own, which the stream does not wait for:
// nothing can interrupt a read of standard input.
func readLines(ctx context.Context, input io.Reader, books *ledger) observable.Observable[line] {
	lines := make(chan line)
	var failure error
	go func() {
		defer close(lines)
		failure = scan(input, func(batch []line, last int) error {
			// Entered first, so that Ctrl-C finds every line that was taken from the input.
			books.enter(batch, last)
			for _, l := range batch {
				select {
				case lines <- l:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return books.awaitRoom()
		})
	}()
	return operators.Concat(observable.FromChan(lines), observable.Defer(func() observable.Observable[line] {
		if failure != nil {
			return observable.Fail[line](failure)
		}
		return observable.Empty[line]()
	}))
}

// scan passes on the whole lines of each read, less the blank ones, with the
// number of the last.
func scan(input io.Reader, accept func(batch []line, last int) error) error {
	scanner := bufio.NewScanner(smallReads{input})
	scanner.Buffer(make([]byte, readSize), len(bom)+maxLine+len("\r\n"))
	scanner.Split(wholeLines)
	number := 0
	for scanner.Scan() {
		var batch []line
		for text := range bytes.Lines(scanner.Bytes()) {
			text = bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("\n")), []byte("\r"))
			if text = bytes.TrimPrefix(text, []byte(bom)); len(text) > maxLine {
				return errors.Join(accept(batch, number), fmt.Errorf("line %d: %w", number+1, errTooLong))
			}
			if number++; len(bytes.TrimSpace(text)) > 0 {
				batch = append(batch, line{number, bytes.Clone(text)})
			}
		}
		if err := accept(batch, number); err != nil {
			return err
		}
	}
	err := scanner.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		err = errTooLong
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", number+1, err)
	}
	return nil
}

// smallReads keeps batches small after a long line has grown the scanner's buffer.
type smallReads struct{ io.Reader }

func (r smallReads) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), readSize)]) }

// wholeLines is a bufio.SplitFunc that leaves no whole line in the buffer.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	end := 0
	if atEOF {
		end = len(data)
	} else if bytes.IndexByte(data, '\n') >= 0 { // much faster than LastIndexByte on a long line
		end = bytes.LastIndexByte(data, '\n') + 1
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}
