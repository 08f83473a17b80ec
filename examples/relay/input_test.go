package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func inUTF16(t *testing.T, order unicode.Endianness, text string) string {
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestWhatIsSentAndWhatIsWrittenOut(t *testing.T) {
	const (
		pretty    = "{\n  \"a\": [\n    \"}]\\\"\",\n\n    2\n  ]\n}"
		flat      = "[\n{\"a\":1},\n{\"a\":2}\n]"
		scattered = "{\n\"a\"\n:\n1\n,\n\"b\"\n:[\n2\n]}"
		commented = "[ // of one\n  1\n]"
	)
	loneSurrogate := strings.Replace(inUTF16(t, unicode.LittleEndian, "\"?\"\n1\n"), "?\x00", "\x00\xd8", 1)
	for name, c := range map[string]struct {
		input, out, cause string
		sent              []string
	}{
		"pretty-printed":     {input: "1\n" + pretty + "\n" + pretty, sent: []string{"1", pretty, pretty}},
		"without indents":    {input: flat + "\n" + scattered + "\n", sent: []string{flat, scattered}},
		"pretty and broken":  {input: commented + "\n2\n", sent: []string{"2"}, out: commented + "\n", cause: "lines 1-3: not JSON"},
		"never closed":       {input: "[\n1,\n2\n", out: "[\n1,\n2\n", cause: "lines 1-3: not JSON: unexpected end"},
		"cut in a string":    {input: "[\"a,\n{}\n", sent: []string{"{}"}, out: "[\"a,\n", cause: "line 1: not JSON"},
		"cut before a key":   {input: "{\"a\":1,\n{}\n", sent: []string{"{}"}, out: "{\"a\":1,\n", cause: "line 1: not JSON"},
		"cut before a value": {input: "{\"a\":\n{}\n[]\n", sent: []string{"[]"}, out: "{\"a\":\n{}\n", cause: "lines 1-2: not JSON"},
		"UTF-16LE":           {input: inUTF16(t, unicode.LittleEndian, "\"é😀\u010a\"\r\n2\r\n"), sent: []string{"\"é😀\u010a\"", "2"}},
		"UTF-16BE":           {input: inUTF16(t, unicode.BigEndian, "\"é😀\"\n2"), sent: []string{`"é😀"`, "2"}},
		"broken UTF-16":      {input: loneSurrogate, sent: []string{"1"}, out: "\"\uFFFD\"\n", cause: "line 1: holds U+FFFD"},
		"U+FFFD in UTF-8":    {input: bom + "\"\uFFFD\"\n" + bom + "1", sent: []string{"\"\uFFFD\"", "1"}},
		"Latin-1":            {input: "\"\xe9\"\n1\n", sent: []string{"1"}, out: "\"\xe9\"\n", cause: "line 1: not JSON: it is not UTF-8"},
		"Latin-1 after BOM":  {input: bom + "\"\xe9\"\n", out: "\"\xe9\"\n", cause: "not UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, input := range []io.Reader{strings.NewReader(c.input), iotest.OneByteReader(strings.NewReader(c.input))} {
				s := newSink(t, acceptAll)
				var stdout, stderr strings.Builder
				code := run(t.Context(), []string{"-to", s.URL}, input, &stdout, &stderr)
				assert.Equal(t, min(len(c.out), exitFailed), code)
				assert.ElementsMatch(t, c.sent, s.accepted)
				assert.Equal(t, c.out, stdout.String())
				assert.Contains(t, stderr.String(), c.cause)
			}
		})
	}
}

func TestLineThatAReadErrorCutsIsWrittenOut(t *testing.T) {
	for _, start := range []string{"1", "1234", "[\n1\n"} {
		s := newSink(t, acceptAll)
		var stdout strings.Builder
		input := io.MultiReader(strings.NewReader(start), iotest.ErrReader(errors.New("bad disk")))
		assert.Equal(t, exitFailed, run(t.Context(), []string{"-to", s.URL}, input, &stdout, io.Discard))
		assert.Empty(t, s.accepted)
		assert.Equal(t, start, stdout.String())
	}
}

func TestStartOfALineStandsAloneWhereTheOutputsMeet(t *testing.T) {
	var both strings.Builder
	input := io.MultiReader(strings.NewReader("1234"), iotest.ErrReader(errors.New("bad disk")))
	run(t.Context(), []string{"-to", newSink(t, acceptAll).URL}, input, &both, &both)
	assert.Contains(t, both.String(), "\n1234\n")
}

func TestLineLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads 48 MiB")
	}
	longest := `"` + strings.Repeat("x", maxLine-2) + `"`
	for first, tooLong := range map[string]string{longest: longest + " ", "0": longest + strings.Repeat(" ", 1<<20)} {
		s := newSink(t, acceptAll)
		rest := tooLong + "\n2\n"
		input := strings.NewReader(bom + first + "\r\n1\n" + rest)
		var stdout, stderr strings.Builder
		assert.Equal(t, exitFailed, run(t.Context(), []string{"-to", s.URL}, input, &stdout, &stderr))
		assert.True(t, stdout.String() == rest[:len(rest)-input.Len()], "all that was read is written out")
		assert.Less(t, stdout.Len(), maxLine+16<<10)
		assert.Contains(t, stderr.String(), "line 3: longer than 16 MiB\n")
		assert.Contains(t, stderr.String(), "2 delivered, 1 failed")
	}
}

func TestReadingPausesAt64MiB(t *testing.T) {
	if testing.Short() {
		t.Skip("it parses 64 MiB")
	}
	var arrived, answered atomic.Int32
	full := make(chan struct{})
	s := newSink(t, func(_ string, try int, _ http.ResponseWriter, _ *http.Request) int {
		if try > 1 {
			<-full
			return http.StatusOK
		}
		switch n := arrived.Add(1); {
		case n == 8:
			time.AfterFunc(time.Second, func() { close(full) }) // time for a ninth line to show
		case n > 8:
			assert.NotZero(t, answered.Load(), "a ninth line was taken while eight were pending")
		}
		<-full
		answered.Add(1)
		return http.StatusOK
	})
	input := strings.Repeat(`"`+strings.Repeat("x", 8<<20)+"\"\n", 9)
	assert.Equal(t, exitDelivered, run(t.Context(), []string{"-to", s.URL, "-workers", "9"}, strings.NewReader(input), io.Discard, io.Discard))
}

func TestReadThatCannotBeInterrupted(t *testing.T) {
	for delay, want := range map[time.Duration]string{100 * time.Millisecond: "late", time.Hour: ""} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			p := make([]byte, 8)
			n, _ := readUnlessDone(ctx, readFunc(func(p []byte) (int, error) {
				time.Sleep(delay)
				return copy(p, "late"), nil
			}), p)
			assert.Equal(t, want, string(p[:n]))
			time.Sleep(delay)
		})
	}
}
