//go:build go1.27

package main

import (
	"encoding/json"
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var sample = chain{file: "testdata/list/methods.go", pkg: "main", receiver: "List", stream: "List", origins: []origin{
	{dir: "internal/chaingen/testdata/list"},
}}

func TestOutputIsFormatted(t *testing.T) {
	for _, c := range append([]chain{sample}, chains...) {
		methods, err := c.generate(root)
		require.NoError(t, err)
		formatted, err := format.Source([]byte(methods))
		require.NoError(t, err)
		assert.Equal(t, string(formatted), methods)
	}
}

func TestMethodsInTheFunctionsOwnPackage(t *testing.T) {
	methods, err := sample.generate(root)
	require.NoError(t, err)
	file, overlay := filepath.Join(t.TempDir(), "methods.go"), filepath.Join(t.TempDir(), "overlay.json")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {sample.file: file}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, []byte(methods), 0o600))
	require.NoError(t, os.WriteFile(overlay, replacements, 0o600))

	out, err := exec.CommandContext(t.Context(), "go", "run", "-overlay", overlay, "./testdata/list").CombinedOutput()

	require.NoError(t, err, "%s", out)
	assert.Equal(t, "[[[1 2] [3]]]\nList.Map: fn is nil\n", string(out))
}
