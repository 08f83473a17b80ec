package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rebound-go/rebound/observable"
)

var errBrokenUTF16 = errors.New("holds U+FFFD, which may stand for a broken UTF-16 character")

// readLines emits the lines of input. However it ends, all that it has read is in
// the ledger by then.
func readLines(input io.Reader, books *ledger) observable.Observable[line] {
	return observable.Create(func(ctx context.Context, emit func(line) error) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		decoded := newText(func(p []byte) (int, error) { return readUnlessDone(ctx, input, p) })
		buffered := bufio.NewReader(decoded)
		rest, err := split(buffered, func(l line) {
			if decoded.converted && bytes.ContainsRune(l.text, utf8.RuneError) {
				l.flaw = errBrokenUTF16
			}
			books.enter(l)
			if emit(l) != nil {
				stop() // The lines in the buffers still go to the ledger.
			}
		})
		stop()
		unsplit, _ := io.ReadAll(buffered) // The error only says that reading has stopped.
		rest.text = append(rest.text, unsplit...)
		books.enterRest(rest)
		return err
	})
}

// text is the input as UTF-8. Bytes pass unchanged unless a BOM announces UTF-16.
type text struct {
	transform.Transformer
	decoded   io.Reader
	end       error // why the input gave no more
	converted bool  // whether the decoder has changed anything
}

func newText(read readFunc) *text {
	t := &text{Transformer: unicode.BOMOverride(transform.Nop)}
	t.decoded = transform.NewReader(readFunc(func(p []byte) (int, error) {
		n, err := read(p)
		if err != nil {
			t.end, err = err, io.EOF // Only EOF makes the decoder give up the bytes that it holds.
		}
		return n, err
	}), t)
	return t
}

func (t *text) Read(p []byte) (int, error) {
	n, err := t.decoded.Read(p)
	if err == io.EOF {
		err = t.end
	}
	return n, err
}

func (t *text) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = t.Transformer.Transform(dst, src, atEOF)
	t.converted = t.converted || !bytes.HasSuffix(src[:nSrc], dst[:nDst])
	return nDst, nSrc, err
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }
