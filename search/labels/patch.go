package labels

import (
	"context"
	"errors"
	"slices"

	"batchd/data/instances"
	"batchd/data/snapshot"
	"batchd/data/symbols"
	"batchd/data/truth"
)

const noFunction = Skip("that change no function")

// FromPatch returns the functions that an instance's patch changes, and then its negatives.
// If most is not 0, an instance that changes more functions is skipped.
func (m *Miner) FromPatch(ctx context.Context, in instances.Instance, most int) ([]Passage, error) {
	result := truth.Locate(ctx, m.repos, in, truth.Options{})
	if result.Error != nil {
		return nil, errors.New(*result.Error)
	}
	f := fix{ranges: result.ChangedRanges, targets: result.TargetFiles}
	for _, b := range result.CodeBlocks {
		if b.Change != truth.Added && symbols.Kind(b.SymbolType).IsFunction() {
			f.changed = append(f.changed, Span{b.BaseFilePath, b.BaseStartLine, b.BaseEndLine})
		}
	}
	if len(f.changed) == 0 {
		return nil, noFunction
	} else if most > 0 && len(f.changed) > most {
		return nil, bulk
	}
	s, err := m.repos.Open(ctx, in.Repo, in.BaseCommit)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	files := slices.DeleteFunc(slices.Clone(s.Files), func(file snapshot.File) bool {
		return !m.isCandidate(file.Path) && (symbols.LanguageOf(file.Path) == "" || !slices.Contains(f.targets, file.Path))
	})
	if err := m.load(ctx, s, files); err != nil {
		return nil, err
	}
	return m.label(ctx, in, f, files)
}
