package localkafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const startTimeout = 3 * time.Minute

// Cluster is a set of running brokers. Only its Layout is safe for concurrent use.
type Cluster struct {
	Layout
	brokers []*process
}

type process struct {
	*os.Process
	exited chan struct{}
}

// Start returns once count brokers are serving. settings are as for [NewLayout].
func Start(ctx context.Context, count int, settings ...string) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "kafka")
	if err != nil {
		return nil, err
	}
	layout, err := NewLayout(dir, count, settings...)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	c := &Cluster{layout, make([]*process, count)}
	err = c.Revive(ctx)
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Kill ends a broker at once, as kill -9 does.
func (c *Cluster) Kill(id int) { c.end(id, syscall.SIGKILL) }

// Stop lets a broker hand over its partitions and exit.
func (c *Cluster) Stop(id int) { c.end(id, syscall.SIGTERM) }

func (c *Cluster) end(id int, signal os.Signal) {
	if p := c.brokers[id]; p != nil {
		_ = p.Signal(signal) // It fails only if the process has exited.
		<-p.exited
		c.brokers[id] = nil
	}
}

// Close kills the brokers and removes their data.
func (c *Cluster) Close() {
	for id := range c.brokers {
		c.Kill(id)
	}
	_ = os.RemoveAll(c.dir)
}

// Revive starts the brokers that are not running, and returns once the cluster is whole.
func (c *Cluster) Revive(ctx context.Context) error {
	for id, p := range c.brokers {
		if p != nil {
			continue
		}
		if err := c.launch(id); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := c.Whole(ctx)
		if err == nil {
			return nil
		}
		for id, p := range c.brokers {
			if p.hasExited() || ctx.Err() != nil {
				log, _ := os.ReadFile(c.logPath(id))
				return fmt.Errorf("the cluster did not start: %w\nbroker %d said:\n%s", err, id, log[max(0, len(log)-4000):])
			}
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (c *Cluster) logPath(id int) string { return filepath.Join(c.dir, strconv.Itoa(id)+".log") }

func (c *Cluster) launch(id int) error {
	log, err := os.Create(c.logPath(id))
	if err != nil {
		return err
	}
	defer log.Close() //nolint:errcheck // Only the child writes to it.
	cmd := c.Command(id)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, diesWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	p := &process{cmd.Process, make(chan struct{})}
	c.brokers[id] = p
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return nil
}
