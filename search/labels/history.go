package labels

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"batchd/data/instances"
	"batchd/data/patch"
	"batchd/data/snapshot"
	"batchd/data/symbols"
	"batchd/search/corpus"
	"batchd/search/segment"
)

// HistoryOptions say what is learned from commits.
type HistoryOptions struct {
	MaxFunctions int      `json:"max_functions,omitempty" flag:"max-functions" for:"benchmark" help:"leave out a commit or an instance as bulk if it changes more than this <number> of functions (default: 5 for commits; keep all instances)"`
	Query        []string `json:"query,omitempty" role:"text" flag:"query-from" help:"the <parts> of a commit that make its query, among message, changelog and tests (default: all three)"`
}

const (
	defaultMaxFunctions = 5
	// maxCommitFiles counts tests and documents too.
	maxCommitFiles = 32
)

// Why a commit teaches nothing. Each reads as the end of "commits ...".
const (
	bulk     = Skip("that are bulk changes")
	cosmetic = Skip("that are cosmetic")
	terse    = Skip("that say too little")
)

// Lesson is a commit as a benchmark instance, with its passages, or why it has none.
type Lesson struct {
	instances.Instance
	Passages []Passage

	commit snapshot.Commit
	edits  []snapshot.Edit // of source files other than tests
	fix    fix
	// tests are those that the commit adds or changes inside source files, at their new lines.
	tests []Span
}

// FromCommits returns a Lesson for each of some commits of a repository, none a
// merge. It is quickest if they are neighbours in the log.
func (m *Miner) FromCommits(ctx context.Context, repo string, commits []snapshot.Commit, o HistoryOptions) ([]*Lesson, error) {
	s, err := m.repos.Open(ctx, repo, commits[0].Parent)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	lessons, steps := make([]*Lesson, len(commits)), make([]snapshot.Step, len(commits))
	for i, c := range commits {
		lessons[i] = &Lesson{Instance: instances.Instance{ID: instances.CommitID(repo, c.Time, c.ID), Repo: repo, BaseCommit: c.Parent}, commit: c}
		steps[i] = snapshot.Step{From: c.Parent, To: c.ID}
	}
	edits, err := s.Edits(ctx, steps, m.store)
	if err != nil {
		return nil, err
	}
	most := cmp.Or(o.MaxFunctions, defaultMaxFunctions)
	var files []snapshot.File
	for i, l := range lessons {
		if l.Err = l.takeEdits(edits[i], most); l.Err == nil {
			for _, e := range l.edits {
				files = append(files, snapshot.File{Path: e.Path, Blob: e.Old}, snapshot.File{Path: e.Path, Blob: e.New})
			}
		}
	}
	if err := m.loadFunctions(ctx, s, files); err != nil {
		return nil, err
	}
	var ids []string
	for _, l := range sound(lessons) {
		if l.Err = m.compare(l, most); l.Err == nil {
			ids = append(ids, l.commit.ID)
		}
	}
	patches, err := s.Patches(ctx, ids, m.store)
	if err != nil {
		return nil, err
	}
	for _, l := range sound(lessons) {
		l.Err = l.takePatch(patches[l.commit.ID], o.Query)
	}
	return lessons, m.walk(ctx, s, sound(lessons))
}

func sound(lessons []*Lesson) []*Lesson {
	return slices.DeleteFunc(slices.Clone(lessons), func(l *Lesson) bool { return l.Err != nil })
}

// takeEdits spares the parser what the message and the paths rule out.
func (l *Lesson) takeEdits(edits []snapshot.Edit, most int) error {
	for _, e := range edits {
		if symbols.LanguageOf(e.Path) != "" && !corpus.IsTest(e.Path) {
			l.edits, l.fix.targets = append(l.edits, e), append(l.fix.targets, e.Path)
		}
	}
	switch {
	case !slices.ContainsFunc(l.edits, func(e snapshot.Edit) bool { return e.Old != "" }):
		return noFunction
	case len(l.edits) > 2*most || len(edits) > max(maxCommitFiles, 2*most):
		return bulk
	case saysCosmetic(l.commit.Message):
		return cosmetic
	}
	return nil
}

// compare finds the outermost functions that a commit changes or deletes. One that only moves is not changed.
func (m *Miner) compare(l *Lesson, most int) error {
	var before, after []candidate
	for _, e := range l.edits {
		before = append(before, m.functions[snapshot.File{Path: e.Path, Blob: e.Old}]...)
		after = append(after, m.functions[snapshot.File{Path: e.Path, Blob: e.New}]...)
	}
	// Those that stay in place are matched first, or a change to one of two twins could be laid on the other.
	before, after = unmatched(before, after, func(c *candidate) [3]string { return [3]string{c.Path, c.name, c.code} })
	before, after = unmatched(before, after, func(c *candidate) [3]string { return [3]string{c.code} })
	for _, c := range before {
		l.fix.retouched = append(l.fix.retouched, c.Span)
	}
	for _, c := range after {
		if c.isTest() {
			l.tests = append(l.tests, c.Span)
		}
	}
	before = slices.DeleteFunc(before, candidate.isTest)
	changed, _ := unmatched(before, after, func(c *candidate) [3]string { return [3]string{segment.Essence(c.Path, c.code)} })
	for _, c := range changed {
		l.fix.changed = append(l.fix.changed, c.Span)
	}
	switch {
	case len(before) == 0:
		return noFunction
	case len(changed) == 0:
		return cosmetic
	case len(changed) > most || len(before) > 4*most:
		return bulk
	}
	return nil
}

// isTest reports whether a function is one of Rust's unit tests, which share a file with the code.
func (c candidate) isTest() bool {
	return strings.HasSuffix(c.Path, ".rs") && (strings.Contains("."+c.name, ".tests.") || strings.Contains("."+c.name, ".test."))
}

// addedToTests leaves out the other lines of an edit, which may be the fix.
func (l *Lesson) addedToTests(edits []patch.Edit) (lines []string) {
	for _, e := range edits {
		for i, line := range e.Added {
			if slices.ContainsFunc(l.tests, Span{e.NewPath, e.NewStart + i, e.NewStart + i}.overlaps) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// unmatched pairs off outermost functions with equal keys, and returns the rest of each side.
func unmatched(before, after []candidate, key func(*candidate) [3]string) (gone, come []candidate) {
	waiting, paired := make(map[[3]string][]int, len(after)), make([]bool, len(after))
	for i := range after {
		if !after[i].nested {
			k := key(&after[i])
			waiting[k] = append(waiting[k], i)
		}
	}
	for i := range before {
		if before[i].nested {
			continue
		}
		if k := key(&before[i]); len(waiting[k]) > 0 {
			paired[waiting[k][0]], waiting[k] = true, waiting[k][1:]
		} else {
			gone = append(gone, before[i])
		}
	}
	for i, c := range after {
		if !paired[i] && !c.nested {
			come = append(come, c)
		}
	}
	return gone, come
}

// takePatch sets the query, and the patches as a benchmark has them.
func (l *Lesson) takePatch(diff string, parts []string) error {
	if diff == "" {
		return errors.New("the clone lacks a file of the commit; clone again without a filter")
	}
	var changelog, tests []string
	for file := range strings.SplitSeq("\n"+strings.TrimSuffix(diff, "\n"), "\ndiff --git ") {
		file = "diff --git " + file + "\n"
		p, err := patch.Parse(file)
		if err != nil || len(p.Targets()) == 0 { // what comes before the first file, or a path that no tree may have
			continue
		}
		switch path := p.Targets()[0]; {
		case corpus.IsTest(path):
			if l.TestPatch += file; symbols.LanguageOf(path) != "" {
				tests = append(tests, added(p.Edits())...)
			}
		case isChangelog(path):
			changelog = append(changelog, added(p.Edits())...)
		default:
			l.Patch, l.fix.ranges = l.Patch+file, append(l.fix.ranges, p.Changes()...)
			tests = append(tests, l.addedToTests(p.Edits())...)
		}
	}
	if l.Problem = query(l.commit.Message, changelog, tests, parts); isTerse(l.Problem) {
		return terse
	}
	return nil
}

// walk labels each lesson among the files of its commit's parent, which it reaches from those of the one before.
func (m *Miner) walk(ctx context.Context, s *snapshot.Snapshot, lessons []*Lesson) error {
	if len(lessons) == 0 {
		return nil
	}
	steps, from := make([]snapshot.Step, len(lessons)), s.Commit
	for i, l := range lessons {
		steps[i], from = snapshot.Step{From: from, To: l.BaseCommit}, l.BaseCommit
	}
	edits, err := s.Edits(ctx, steps, m.store)
	if err != nil {
		return err
	}
	files := slices.DeleteFunc(slices.Clone(s.Files), func(f snapshot.File) bool { return !m.isCandidate(f.Path) })
	needed := slices.Clone(files)
	for i := range edits {
		edits[i] = slices.DeleteFunc(edits[i], func(e snapshot.Edit) bool { return !m.isCandidate(e.Path) })
		for _, e := range edits[i] {
			needed = append(needed, snapshot.File{Path: e.Path, Blob: e.New})
		}
	}
	if err := m.load(ctx, s, needed); err != nil {
		return err
	}
	for i, l := range lessons {
		for _, e := range edits[i] {
			at, found := slices.BinarySearchFunc(files, e.Path, func(f snapshot.File, path string) int { return strings.Compare(f.Path, path) })
			if !found {
				files = slices.Insert(files, at, snapshot.File{Path: e.Path})
			}
			files[at].Blob = e.New // with none, it has no candidates
		}
		if l.Passages, l.Err = m.label(ctx, l.Instance, l.fix, files); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}
