package cudaplan

import (
	"slices"
	"testing"

	"batchd/internal/core"
)

func TestPlan(t *testing.T) {
	var p Plan
	p.Reset([]core.Segment{{Start: 0, Len: 999, Parent: core.NoParent}}) // must leave no trace
	p.Reset([]core.Segment{
		{Start: 0, Len: 10, Parent: core.NoParent},
		{Start: 10, Len: 129, Parent: 0},
		{Start: 139, Len: 5, Parent: 1},
		{Start: 144, Len: 20, Parent: 0},
		{Start: 164, Len: 128, Parent: core.NoParent},
	})
	segments := []Segment{{0, 10, 164, -1}, {10, 139, 144, 0}, {139, 144, 144, 1}, {144, 164, 164, 0}, {164, 292, 292, -1}}
	if !slices.Equal(p.Segments, segments) {
		t.Errorf("segments = %v, want %v", p.Segments, segments)
	}
	// These see 144, 139, 138, 128, 30 and 10 keys.
	if want := []Tile{{2, 139}, {1, 138}, {1, 10}, {4, 164}, {3, 144}, {0, 0}}; !slices.Equal(p.Queries, want) {
		t.Errorf("query tiles = %v, want %v", p.Queries, want)
	}
	// These are seen by 164, 134, 128, 20, 6 and 5 queries.
	if want := []Tile{{0, 0}, {1, 10}, {4, 164}, {3, 144}, {1, 138}, {2, 139}}; !slices.Equal(p.Keys, want) {
		t.Errorf("key tiles = %v, want %v", p.Keys, want)
	}
}
