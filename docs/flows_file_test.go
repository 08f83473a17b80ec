package docs_test

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/testutil"
)

type Line struct {
	Index int64
	Text  string
}

func fileLog(file io.Reader, finished int64, save func(int64) error) consumer.Log[Line] {
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	return consumer.Log[Line]{
		Position: func(l Line) consumer.Position { return consumer.Position{Offset: l.Index} },
		Run: func(ctx context.Context, m *consumer.Member[Line]) error {
			part := m.Assign("file", func(bool) {})
			for next := int64(0); ctx.Err() == nil; {
				for ; next < finished+10_000 && lines.Scan() && lines.Err() == nil; next++ {
					var fresh []Line
					if next >= finished && strings.TrimSpace(lines.Text()) != "" {
						fresh = []Line{{next, lines.Text()}}
					}
					part.Add(fresh, consumer.Position{Offset: next + 1})
				}
				if next <= finished {
					return cmp.Or(lines.Err(), io.EOF)
				}
				time.Sleep(100 * time.Millisecond)
				at, _ := part.Finished()
				finished = at.Offset
				if err := save(finished); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// fileImport is a program that stores lines, and remembers its position between runs.
type fileImport struct {
	position int64
	stored   []string
	refused  string // a line that cannot be stored
	saveErr  error
}

func (f *fileImport) run(t *testing.T, file io.Reader) (err error) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		source := consumer.FromLog(func(context.Context) (consumer.Log[Line], error) { return fileLog(file, f.position, f.save), nil })
		texts := flow.Map(flow.From(source, flow.Options[Line]{}), func(l Line) string { return l.Text })
		ended := make(chan error, 1)
		go func() {
			ended <- flow.EachBatch(texts, retry.Policy{}, flow.Stage[string]{}, 100, time.Second, f.store).Run(h.Context())
		}()
		h.Advance(time.Hour)
		err = <-ended
	})
	return err
}

func (f *fileImport) save(position int64) error {
	f.position = position
	return f.saveErr
}

func (f *fileImport) store(_ context.Context, batch []string) error {
	time.Sleep(30 * time.Millisecond)
	if slices.Contains(batch, f.refused) {
		return errUnavailable
	}
	f.stored = append(f.stored, batch...)
	return nil
}

func TestUntidyFilesReadLikeACleanOne(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("tea\r\n café\r\njam\r\n")
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":            "tea\n café\njam\n",
		"CRLF":             "tea\r\n café\r\njam\r\n",
		"BOM":              "\ufefftea\n café\njam\n",
		"UTF-16":           utf16,
		"blank lines":      "\ufeff\ntea\n \t\r\n café" + strings.Repeat("\n", 25_000) + "jam\n\n",
		"no final newline": "tea\n café\njam",
	} {
		t.Run(name, func(t *testing.T) {
			var f fileImport
			for range 2 { // The second run finds nothing left.
				require.ErrorIs(t, f.run(t, strings.NewReader(text)), io.EOF)
				assert.Equal(t, []string{"tea", " café", "jam"}, f.stored)
			}
		})
	}
}

func TestAFileResumesAtItsFirstUnfinishedLine(t *testing.T) {
	all := make([]string, 25_000)
	for i := range all {
		all[i] = strconv.Itoa(i)
	}
	text := strings.Join(all, "\n")
	first, file := fileImport{refused: "12345"}, strings.NewReader(text)
	require.ErrorIs(t, first.run(t, file), errUnavailable)
	require.InDelta(t, 12_000, first.position, 345)
	assert.Equal(t, all[:first.position], first.stored[:first.position])
	assert.Positive(t, file.Len(), "it reads only so far ahead")

	second := fileImport{position: first.position}
	require.ErrorIs(t, second.run(t, strings.NewReader(text)), io.EOF)
	assert.Equal(t, all[first.position:], second.stored)
	assert.EqualValues(t, len(all), second.position)
}

func TestAFilesErrorsEndTheFlow(t *testing.T) {
	errDisk := errors.New("the disk has failed")
	var f fileImport
	require.ErrorIs(t, f.run(t, io.MultiReader(strings.NewReader("tea\nsco"), iotest.ErrReader(errDisk))), errDisk)
	assert.Equal(t, []string{"tea"}, f.stored, "the lines before the error are stored, and no part of a line")
	assert.EqualValues(t, 1, f.position)
	f = fileImport{}
	require.ErrorIs(t, f.run(t, strings.NewReader(strings.Repeat("x", 64<<10))), bufio.ErrTooLong)
	assert.Zero(t, f.position)
	require.ErrorIs(t, f.run(t, strings.NewReader("")), io.EOF)
	f.saveErr = errDisk
	require.ErrorIs(t, f.run(t, strings.NewReader("tea\n")), errDisk)
}
