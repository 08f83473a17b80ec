package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/test/brokertest"
)

func TestEveryRowIsStoredThroughAnOutageAndARestart(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Patience)
	defer cancel()
	var out strings.Builder
	db := newDatabase()
	require.NoError(t, run(ctx, db, &out))

	assert.Regexp(t, `^the database is down
the database is back
restart, with [45]\d\d of 900 rows stored
900 of 900 rows stored, after \d+ look-ups for 300 orders
dead letter "two teas, please": stage 1 \(TryMap\): invalid character .*
$`, out.String())
	for id := range orders {
		for line, product := range products {
			at := rowID{id, line}
			require.Equal(t, row{at, product, countries[id%customers%len(countries)]}, db.rows[at])
		}
	}
}
