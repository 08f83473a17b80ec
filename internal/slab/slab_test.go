package slab_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/internal/slab"
)

func TestEveryRecordIsNewAndZero(t *testing.T) {
	var numbers slab.Of[int]
	for range 1000 {
		n := numbers.New()
		assert.Zero(t, *n)
		*n = 1
	}
	assert.InDelta(t, 10, testing.AllocsPerRun(1, func() {
		for range 320 {
			numbers.New()
		}
	}), 1)
}
