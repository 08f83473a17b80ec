package kafkaretry_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

// fixture returns records that a release has stored. Their bytes are in base64.
func fixture(t *testing.T, name string) (records []*kgo.Record) {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &records))
	return records
}

var traced = []kgo.RecordHeader{{Key: "traceparent", Value: []byte(traceparent)}}
