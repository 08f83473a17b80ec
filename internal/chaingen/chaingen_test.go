package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

func text(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestFilesAreUpToDate(t *testing.T) {
	for _, c := range chains {
		want, err := c.generate(root)
		require.NoError(t, err)
		assert.Equal(t, want, text(t, filepath.Join(root, c.file)), "%s is stale: go run ./internal/chaingen", c.file)
	}
}

func TestEveryOperatorButFlattenHasAMethod(t *testing.T) {
	methods := text(t, filepath.Join(root, "stream_methods.go"))
	paths, err := filepath.Glob(filepath.Join(root, "operators/*.go"))
	require.NoError(t, err)
	var without []string
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for _, fn := range regexp.MustCompile(`(?m)^func ([A-Z]\w*)`).FindAllStringSubmatch(text(t, path), -1) {
			if !strings.Contains(methods, "]) "+fn[1]+"[") {
				without = append(without, fn[1])
			}
		}
	}
	assert.Equal(t, []string{"Flatten"}, without)
}

func TestCommentsFitTheMethods(t *testing.T) {
	methods, err := chains[0].generate(root)
	require.NoError(t, err)
	for _, part := range []string{"// Retry subscribes", "// TryMap is [Stream.Map]", "[retry.Resume]", "[operators.Stage.After]", "//\tsrc "} {
		assert.Contains(t, methods, part)
	}
}
