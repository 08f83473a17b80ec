package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

const (
	maxLine = 16 << 20
	bom     = "\uFEFF"
)

var (
	errTooLong = errors.New("longer than 16 MiB")
	errNotUTF8 = errors.New("not JSON: it is not UTF-8")
)

// line is one line of the input, or all the lines of a value that has several.
type line struct {
	number, last int
	text         []byte
	flaw         error // why it must not be sent
}

func (l line) String() string {
	if l.last > l.number {
		return fmt.Sprintf("lines %d-%d", l.number, l.last)
	}
	return fmt.Sprint("line ", l.number)
}

// split passes on each line of input that is not blank. It returns what it has
// read and not passed on, which is never sent: the start of 1234 is JSON too.
func split(input *bufio.Reader, accept func(line)) (rest line, err error) {
	var open nesting
	held := line{number: 1}
	pass := func(next int) {
		if len(bytes.TrimSpace(held.text)) > 0 {
			held.text, held.last = trimEnding(held.text), next-1
			held.flaw = flawOf(held.text)
			accept(held)
		}
		held, open = line{number: next}, nesting{}
	}
	for number := 1; ; number++ {
		raw, err := readLine(input)
		raw = bytes.TrimPrefix(raw, []byte(bom)) // Files that were joined have one each.
		whole := err == nil || errors.Is(err, io.EOF)
		if whole && open.isAbandonedAt(raw) {
			pass(number)
		}
		held.text = append(held.text, raw...)
		switch {
		case len(trimEnding(held.text)) > maxLine:
			return held, fmt.Errorf("%v: %w", held, errTooLong)
		case !whole:
			return held, fmt.Errorf("line %d: %w", number, err)
		case len(raw) == 0:
			pass(number)
			return held, nil
		}
		open.follow(raw)
		if len(open.brackets) == 0 {
			pass(number + 1)
		}
	}
}

// readLine returns a line with its ending, or stops once it is surely too long.
func readLine(input *bufio.Reader) (raw []byte, err error) {
	for {
		part, err := input.ReadSlice('\n')
		raw = append(raw, part...)
		if !errors.Is(err, bufio.ErrBufferFull) || len(raw) > len(bom)+maxLine+len("\r\n") {
			return raw, err
		}
	}
}

func trimEnding(raw []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(raw, []byte("\n")), []byte("\r"))
}

func flawOf(text []byte) error {
	if !utf8.Valid(text) { // Package json lets this pass.
		return errNotUTF8
	}
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return fmt.Errorf("not JSON: %w", err)
	}
	return nil
}
