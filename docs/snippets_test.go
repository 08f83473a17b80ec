// Package docs_test runs the code that the manual shows.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// files returns the text of each file in the repository whose name ends in suffix.
func files(t *testing.T, suffix string) map[string]string {
	texts := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(".."), ".", func(name string, _ fs.DirEntry, err error) error {
		if path.Base(name) == "node_modules" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := os.ReadFile(path.Join("..", name))
		texts[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

func TestEverySnippetIsPartOfATest(t *testing.T) {
	flat := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var tests strings.Builder
	for _, code := range files(t, "_test.go") {
		tests.WriteString(flat(code))
	}
	snippets := 0
	for name, page := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			snippets++
			assert.True(t, strings.Contains(tests.String(), flat(block[1])), "%s: no test has\n%s", name, block[1])
		}
	}
	assert.NotZero(t, snippets)
}

func TestLinksLeadSomewhere(t *testing.T) {
	for name, page := range files(t, ".md") {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*[./][\w-]+)(#[\w-]+)?\)`).FindAllStringSubmatch(page, -1) {
			_, err := os.Stat(path.Join("..", path.Dir(name), link[1]))
			assert.NoError(t, err, name)
		}
	}
}
