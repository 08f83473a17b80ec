package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryConsumerFinishesAnOutageBehindItsBreaker(t *testing.T) {
	short := incident{600, busyGap, time.Second, 5 * time.Second, func(m int) bool { return m == 50 }}
	for _, c := range consumers {
		d := short.play(t, c)
		assert.Equal(t, 599, d.delivered+d.healthyLost, c.name)
		assert.Equal(t, 1, d.poisonLost, c.name)
		assert.Less(t, d.deadCalls, 200, c.name)
	}
}

func TestOutagesArePublished(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "outages.md")
	require.NoError(t, os.WriteFile(path, []byte("<!-- figures -->\n<!-- /figures -->"), 0o600))
	require.NoError(t, publishOutages(dir, []standing{{name: "a & b", outage: damage{healthyLost: 7, resumed: time.Minute}, stuck: true}}))
	assert.Contains(t, string(must(os.ReadFile(path))), "| a & b | 7 | 0 | 0 | 60 s | 0 | stuck | 0 |")
	var svg struct {
		Text []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(must(os.ReadFile(filepath.Join(dir, "outages.svg"))), &svg))
	assert.Subset(t, svg.Text, []string{"a & b", "7", "stuck"})
}
