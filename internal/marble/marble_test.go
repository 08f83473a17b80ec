package marble

import (
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimesFollowRxJS(t *testing.T) {
	for diagram, want := range map[string][]time.Duration{
		"a 2s b-#":        {0, 2001, 2003},
		"--(ab)-c|":       {2, 2, 7, 8},
		"  a\tb\r\n|":     {0, 1, 2},
		"1.5s 7 1m30s é":  {1500, 91501},
		"400ms 0 9ms (|)": {400, 410},
	} {
		d, err := Events(diagram)
		require.NoError(t, err)
		var got []time.Duration
		for _, m := range d.Marks {
			got = append(got, m.At/Frame)
		}
		assert.Equal(t, want, got, diagram)
	}
}

func TestFaultsHaveAPositionAndACause(t *testing.T) {
	for diagram, want := range map[string]string{
		"a(b":          "column 2: this '(' is never closed",
		"é)":           "column 2: this ')' closes no group",
		"((a))":        "column 2: groups cannot nest",
		"(a-b)":        "column 3: time cannot pass",
		"(a 1s b)":     "column 4: time cannot pass",
		"a|-b":         "column 4: 'b' comes after the stream's end",
		"a 2s-b":       "column 3: a duration needs a space",
		"a^":           "column 2: '^' belongs in a diagram of a subscription",
		"1s a*":        "column 5: '*' is not a letter",
		"99999999999h": "column 1: 99999999999h is too long",
	} {
		_, err := Events(diagram)
		assert.ErrorContains(t, err, want, diagram)
	}
	for diagram, want := range map[string]string{"--": "needs a '^'", "!^": "column 1", "^!^": "column 3", "^a": "column 2"} {
		_, err := Span(diagram)
		assert.ErrorContains(t, err, want, diagram)
	}
	_, err := Events("ab)")
	assert.ErrorContains(t, err, "\n  ab)\n    ^")
}

func TestCompareShowsTheNeighbourhoodOfTheDifference(t *testing.T) {
	var long []Entry
	for i := range 100 {
		long = append(long, Entry{time.Duration(i) * time.Second, "a"})
	}
	table := Compare(long, long[:50], 50*time.Second)
	assert.Contains(t, table, "…  42s")
	assert.Contains(t, table, "58s  …")
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a 2s b-#", "(ab|)", "^ 1h !", "2562047h 2562047h a", "\xff("} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, diagram string) {
		for _, parse := range []func(string) (Diagram, error){Events, Span} {
			d, err := parse(diagram)
			if err != nil {
				var fault *Error
				require.ErrorAs(t, err, &fault)
				require.True(t, fault.Column >= 1 && fault.Column <= max(utf8.RuneCountInString(diagram), 1), fault.Error())
				continue
			}
			var previous time.Duration
			for _, m := range d.Marks {
				require.True(t, m.At >= previous && m.At <= d.Last)
				require.Equal(t, m.Symbol, []rune(diagram)[m.Column-1])
				previous = m.At
			}
		}
	})
}
