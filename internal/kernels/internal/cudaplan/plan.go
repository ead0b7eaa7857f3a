// Package cudaplan cuts a batch into the tiles that the attention kernels work
// on. Its structs are copied to the GPU as they are: see attention.cuh.
package cudaplan

import (
	"cmp"
	"slices"

	"batchd/internal/core"
)

// TileRows is the most rows in a tile.
const TileRows = 128

// Segment is the rows from Start to End. Its descendants run from End to Reach.
type Segment struct{ Start, End, Reach, Parent int32 }

// Tile is up to TileRows rows of one segment, from Row.
type Tile struct{ Segment, Row int32 }

// Plan lists a batch's tiles twice. A GPU starts blocks in order, so each list
// has the slowest first and none is left to run alone at the end.
type Plan struct {
	Segments []Segment
	// Queries is ordered by how many keys a tile sees, and Keys by how many
	// queries see it.
	Queries, Keys []Tile
	// above counts the rows in each segment's ancestors.
	above []int32
}

// Reset plans for segments, reusing p's memory.
func (p *Plan) Reset(segments []core.Segment) {
	p.Segments, p.Queries, p.above = p.Segments[:0], p.Queries[:0], p.above[:0]
	for i, s := range segments {
		end, above := s.Start+s.Len, int32(0)
		if s.Parent != core.NoParent {
			above = p.above[s.Parent] + segments[s.Parent].Len
		}
		p.Segments, p.above = append(p.Segments, Segment{s.Start, end, end, s.Parent}), append(p.above, above)
		for row := s.Start; row < end; row += TileRows {
			p.Queries = append(p.Queries, Tile{int32(i), row})
		}
	}
	for i := len(p.Segments) - 1; i >= 0; i-- {
		if s := p.Segments[i]; s.Parent != core.NoParent {
			p.Segments[s.Parent].Reach = max(p.Segments[s.Parent].Reach, s.Reach)
		}
	}
	p.Keys = append(p.Keys[:0], p.Queries...)
	slices.SortFunc(p.Queries, func(a, b Tile) int { return cmp.Compare(p.keysSeen(b), p.keysSeen(a)) })
	slices.SortFunc(p.Keys, func(a, b Tile) int { return cmp.Compare(p.viewers(b), p.viewers(a)) })
}

func (p *Plan) keysSeen(t Tile) int32 {
	s := p.Segments[t.Segment]
	return p.above[t.Segment] + min(t.Row+TileRows, s.End) - s.Start
}

func (p *Plan) viewers(t Tile) int32 { return p.Segments[t.Segment].Reach - t.Row }
