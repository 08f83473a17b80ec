package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// process is the relay as a program. Its endpoint rejects the line "rejected", and
// holds every other until release is called.
type process struct {
	*exec.Cmd
	t              *testing.T
	sink           *sink
	input, feed    *os.File
	stdout, stderr bytes.Buffer
	tempDir        string
	arrived        chan struct{}
	release        func()
}

func newProcess(t *testing.T, wrapper ...string) *process {
	t.Parallel()
	released := make(chan struct{})
	p := &process{t: t, tempDir: t.TempDir(), arrived: make(chan struct{}), release: func() { close(released) }}
	arrive := sync.OnceFunc(func() { close(p.arrived) })
	p.sink = newSink(t, func(body string, _ int, _ http.ResponseWriter, r *http.Request) int {
		if body == `"rejected"` {
			return http.StatusBadRequest
		}
		arrive()
		select {
		case <-released:
			return http.StatusOK
		case <-r.Context().Done():
			return http.StatusGatewayTimeout
		}
	})
	p.input, p.feed = pipe(t)
	args := slices.Concat(wrapper, []string{os.Args[0], "-to", p.sink.URL})
	p.Cmd = exec.CommandContext(t.Context(), args[0], args[1:]...)
	p.Env = append(os.Environ(), childFlag+"=1", "TMPDIR="+p.tempDir, "GORACE=atexit_sleep_ms=0")
	p.Stdin, p.Stdout, p.Stderr = p.input, &p.stdout, &p.stderr
	return p
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func closedPipe(t *testing.T) *os.File {
	r, w := pipe(t)
	require.NoError(t, r.Close())
	return w
}

func numbers(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, 100_000+i)
	}
	return text.String()
}

func (p *process) write(text string) {
	_, err := p.feed.WriteString(text)
	require.NoError(p.t, err)
}

// start returns when the endpoint holds a line.
func (p *process) start(input string) {
	if input != "" { // Even an empty write waits for one that is blocked until the relay reads.
		p.write(input)
	}
	require.NoError(p.t, p.Start())
	select {
	case <-p.arrived:
	case <-time.After(time.Minute):
		require.FailNow(p.t, "no request came")
	}
}

func (p *process) signal(signals ...os.Signal) {
	for _, s := range signals {
		require.NoError(p.t, p.Process.Signal(s))
	}
}

// wait checks the exit code, and returns the input that was left unread.
func (p *process) wait(code int) string {
	_ = p.Wait()
	assert.Equal(p.t, code, p.ProcessState.ExitCode())
	_ = p.feed.Close()
	unread, err := io.ReadAll(p.input)
	require.NoError(p.t, err)
	return string(unread)
}

func (p *process) rescued() string {
	names, err := filepath.Glob(filepath.Join(p.tempDir, "relay-*.jsonl"))
	require.NoError(p.t, err)
	require.Len(p.t, names, 1)
	text, err := os.ReadFile(names[0])
	require.NoError(p.t, err)
	return string(text)
}

func TestSignalLosesNoByte(t *testing.T) {
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		for name, input := range map[string]string{"in a line": "1\n2\n34", "in a value": "1\n[\n2\n", "backlog": numbers(5000)} {
			t.Run(s.String()+" "+name, func(t *testing.T) {
				if s == syscall.SIGHUP && signal.Ignored(s) {
					t.Skip("the relay would inherit that SIGHUP is ignored")
				}
				p := newProcess(t)
				p.start(input)
				p.signal(s)
				unread := p.wait(exitInterrupted)
				assert.Equal(t, input, p.stdout.String()+unread)
			})
		}
	}
}

// Standard output is full here, so the relay cannot end before the test reads it.
func TestLaterSignalsAndLaterInputAreHarmless(t *testing.T) {
	p := newProcess(t)
	stdout, w := pipe(t)
	p.Stdout = w
	input := `"` + strings.Repeat("x", 2<<20) + "\"\n"
	go func() { _, _ = p.feed.WriteString(input) }()
	p.start("")
	require.NoError(t, w.Close())
	p.signal(syscall.SIGTERM)
	first := make([]byte, 1)
	_, err := stdout.Read(first)
	require.NoError(t, err)

	p.write("2\n")
	p.signal(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	rest, err := io.ReadAll(stdout)
	require.NoError(t, err)
	assert.Equal(t, "2\n", p.wait(exitInterrupted))
	assert.True(t, input == string(first)+string(rest), "the whole line is written out")
}

func TestClosedStandardErrorAndIgnoredSignalsStopNothing(t *testing.T) {
	p := newProcess(t, "nohup")
	p.Stderr = closedPipe(t)
	p.start("\"rejected\"\n" + numbers(100))
	p.signal(syscall.SIGHUP, syscall.SIGPIPE)
	p.release()
	require.NoError(t, p.feed.Close())
	assert.Empty(t, p.wait(exitFailed))
	assert.Equal(t, "\"rejected\"\n", p.stdout.String())
	p.sink.Close()
	assert.ElementsMatch(t, strings.Fields(numbers(100)), p.sink.accepted)
}

func TestClosedStandardOutputEndsTheRun(t *testing.T) {
	p := newProcess(t)
	p.Stdout = closedPipe(t)
	p.start("100\n")
	p.write("\"rejected\"\n")
	assert.Empty(t, p.wait(exitFailed))
	assert.Equal(t, "\"rejected\"\n100\n", p.rescued())
	for _, want := range []string{"\n\"rejected\"\n", "\n100\n", "broken pipe), so its lines are in " + p.tempDir} {
		assert.Contains(t, p.stderr.String(), want)
	}
}

func TestSignalWithBothOutputsClosed(t *testing.T) {
	p := newProcess(t)
	p.Stdout, p.Stderr = closedPipe(t), closedPipe(t)
	p.start(numbers(5000))
	p.signal(syscall.SIGTERM)
	unread := p.wait(exitInterrupted)
	assert.Equal(t, numbers(5000), p.rescued()+unread)
}
