package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"

	"github.com/rebound-go/rebound/retry"
)

// The driver tells a member what it needs in these variables.
const (
	addressVariable = "REBOUND_CHAOS_ADDRESS"
	serviceVariable = "REBOUND_CHAOS_SERVICE"
	flowVariable    = "REBOUND_CHAOS_FLOW"
)

var (
	errDown    = errors.New("the service is down")
	errRefused = errors.New("the service refuses the message")
)

// Member is one consuming process.
type Member struct {
	// Address is what [Cluster.Prepare] returned.
	Address string
	// Stop is closed when the member should stop gracefully.
	Stop <-chan struct{}

	serviceURL string
	isFlow     bool
}

func memberCommand(address, serviceURL string, isFlow bool) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), addressVariable+"="+address, serviceVariable+"="+serviceURL, flowVariable+"="+strconv.FormatBool(isFlow))
	return cmd, nil
}

// memberOfThisProcess reports whether a driver started this process as a member. A
// member stops when its standard input ends, so it does not outlive a killed driver.
func memberOfThisProcess() (*Member, bool) {
	serviceURL, ok := os.LookupEnv(serviceVariable)
	if !ok {
		return nil, false
	}
	stop := make(chan struct{})
	go func() {
		defer close(stop)
		_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input too.
	}()
	return &Member{Address: os.Getenv(addressVariable), Stop: stop, serviceURL: serviceURL, isFlow: os.Getenv(flowVariable) == "true"}, true
}

// call sends items to the service. If that names some as failed, the error is a [retry.BatchError].
func (m *Member) call(ctx context.Context, items []item) error {
	body, err := json.Marshal(items)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.serviceURL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", errDown, err)
	}
	defer func() { _ = reply.Body.Close() }()
	switch reply.StatusCode {
	case http.StatusOK:
		var failed []int
		if err := json.NewDecoder(reply.Body).Decode(&failed); err != nil || len(failed) == 0 {
			return err
		}
		named := retry.BatchError{}
		for _, i := range failed {
			named[i] = errRefused
		}
		return named
	case http.StatusServiceUnavailable:
		return errDown
	default:
		return errRefused
	}
}
