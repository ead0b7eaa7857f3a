package train

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"batchd/data/graph"
	"batchd/data/instances"
	"batchd/data/records"
	"batchd/data/snapshot"
	"batchd/data/symbols"
	"batchd/internal/engine"
	"batchd/internal/features/kit"
	"batchd/internal/features/locate"
	"batchd/internal/features/rerank"
	"batchd/internal/job"
	"batchd/search/labels"
	"batchd/search/segment"
)

// Prepare makes training rows from OCD's output, benchmark instances or commits.
type Prepare struct {
	// Input is OCD's output. Without it, Instances are labelled from Repos.
	Input     string                `json:"input,omitempty" role:"input" flag:"input" excludes:"instances" help:"a <file> of minimal contexts from batchd distill or OCD, or of benchmark instances"`
	Instances []kit.PrepareInstance `json:"instances,omitempty" role:"text"`
	Repos     string                `json:"repos,omitempty" role:"clones"`
	Exclude   []string              `json:"exclude_instances,omitempty" role:"text" flag:"exclude-instances" as:"ids" group:"Instances" help:"leave out these instances, such as your test set: ids separated by commas, or @FILE"`
	History   History               `json:"history,omitzero" for:"history" group:"History"`
	labels.Options
	Mining  Mining         `json:"mining,omitzero" for:"benchmark" group:"Negatives"`
	Teacher engine.Options `json:"teacher,omitzero" only:"model adapter max-tokens" rename:"model=teacher adapter=teacher-adapter max-tokens=teacher-max-tokens" group:"Teacher" help:"add the scores of this reranker, for trainer fit to learn from: a Hub <name>, a folder or a URL"`

	Output string `json:"output" role:"output" flag:"output,o" help:"the <folder> or file to write (default: JSONL on standard output)"`
	// Mode is pointwise, pairwise, listwise or instances.
	Mode string `json:"mode" role:"text" flag:"mode" choices:"pointwise pairwise listwise instances auto" help:"the format of the rows: pointwise, pairwise, listwise, or instances for benchmark rows that batchd locate and trainer fit-fusion take; auto means pointwise"`
	// ValidationShare of the instances go to Validation, by instance or by repo.
	Validation      string  `json:"validation,omitempty" role:"output"`
	ValidationShare float64 `json:"validation_share,omitempty"`
	ByRepo          bool    `json:"by_repo,omitempty"`
}

const (
	labelStage = "label"
	// A task segments its first snapshot whole, and of the others only what differs.
	labelTaskInstances = 16
	labelTaskContexts  = 1 << 20

	excludedCount  = "instances_excluded"
	falseNegatives = "negatives_left_out_as_false"
)

// labelRow is an instance, and then its passages.
type labelRow struct {
	kit.PrepareInstance
	Samples  []labels.Sample
	Passages []labels.Passage
	// Skip says why a sound instance has none.
	Skip string
	// These are a commit's. Fixes is the instance of the benchmark that it fixes, if any.
	Commit           snapshot.Commit
	TestPatch, Fixes string
}

type preparer struct {
	*Prepare
	env       *kit.Env
	input     *kit.Table // or nil
	repos     *snapshot.Repos
	excluded  kit.IdSet
	outputs   []kit.RowOutput // training, and perhaps validation
	labelling labels.Options
	ranker    *locate.Miner    // or nil, for BM25
	teacher   *rerank.Reranker // or nil

	// By repository, heads has the commit whose history is read, and bases the times of the benchmark's instances.
	heads map[string]string
	bases map[string][]time.Time
	fixes labels.Fixes
	// undated says that a clone lacks the commit of some instance.
	undated bool
}

// Kind implements Spec.
func (*Prepare) Kind() string { return "prepare" }

func (s *Prepare) fromHistory() bool { return len(s.History.Clones) > 0 }

// Check implements kit.Checker.
func (s *Prepare) Check() error {
	sources := slices.DeleteFunc([]bool{s.Input != "", len(s.Instances) > 0, s.fromHistory()}, func(given bool) bool { return !given })
	switch m := s.Mining; {
	case len(sources) != 1:
		return kit.Invalid("give one of OCD's output, benchmark instances or a history")
	case s.Input == "" && (min(s.NearMisses, s.Neighbours) < 0 || s.NearMisses+s.Neighbours == 0):
		return kit.Invalid("--negatives is %d and --neighbours %d; give numbers of 0 or more that add up to at least 1", s.NearMisses, s.Neighbours)
	case s.Mode == instancesMode && (s.Input != "" || s.Teacher.Model != ""):
		return kit.Invalid("--mode instances writes patches and no passages, so it takes neither minimal contexts nor a teacher")
	case !(s.Margin >= 0):
		return kit.Invalid("--margin is %g; give a number above 0", s.Margin)
	case s.Margin > 0 && s.Teacher.Model == "" && (s.Input != "" || m.Candidates != ""):
		return kit.Invalid("--margin needs scores; give --teacher")
	case s.Teacher.Model == "" && s.Teacher.MaxTokens != 0:
		return kit.Invalid("--teacher-max-tokens describes a model; give --teacher")
	case m.Weights != "" && m.Method != "fusion":
		return kit.Invalid("--weights is for --method fusion")
	case m.Model != (engine.Options{}) && m.Method != "dense" && m.Method != "fusion":
		return kit.Invalid("--model, --adapter and --max-tokens describe the embedder of --method dense or fusion; a reranker is given as --teacher")
	case s.MaxLines > 0 && s.Passages == labels.Functions:
		return kit.Invalid("--segment-lines is for --passages segments")
	}
	return s.History.check()
}

// Resolve implements Spec.
func (s *Prepare) Resolve(ctx context.Context, env *kit.Env) (_ *job.Job, err error) {
	p := &preparer{Prepare: s, env: env, repos: snapshot.NewRepos(s.Repos), excluded: kit.NewIDSet(s.Exclude), labelling: s.Options}
	if err := cmp.Or(s.Check(), p.openOutputs()); err != nil {
		return nil, err
	}
	if s.Passages == "" && s.MaxLines == 0 && (s.fromHistory() || s.Mining != Mining{}) {
		p.labelling.Passages = labels.Functions
	}
	if s.Teacher.Model != "" {
		p.labelling.Margin = 0 // which is then in the teacher's scores
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q", s.Instances, s.Exclude)
	identity := map[string]any{
		"versions": []int{labels.Version, segment.Version, symbols.Version, graph.BuildVersion}, "options": s.Options, "instances": fmt.Sprintf("%x", digest.Sum(nil)),
		"passages": p.labelling.Passages, "patches": s.Mode == instancesMode,
	}
	if most := s.History.MaxFunctions; most > 0 {
		identity["--max-functions"] = most
	}
	if commits := p.repos.Pin(ctx, kit.RevisionsOf(s.Instances)); commits != "" {
		identity["commit"] = commits
	}
	if s.fromHistory() {
		err = p.openHistory(ctx, identity)
	} else if s.Input != "" {
		if p.input, err = env.OpenTable(s.Input, ""); err == nil {
			identity["input"], err = p.input.Identity(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	output := p.outputs[0].Path
	j := &job.Job{
		Kind: s.Kind(), Output: output, Dir: job.Beside(output), Identity: identity, Assemble: p.assemble,
		Stages: []job.Stage{{Name: labelStage, Parallel: runtime.GOMAXPROCS(0), Sharded: p.input == nil || !p.input.Stream, Plan: p.plan, Run: kit.RowTask(p.label)}},
	}
	return j, p.openModels(ctx, identity, j)
}

func (p *preparer) plan(ctx context.Context, _ *job.Work, add job.AddTask) (counts job.Counts, err error) {
	tasks := kit.Packer[labelRow]{Add: add, Full: labelTaskContexts}
	push := func(row labelRow, weight int) error {
		if p.excluded.Has(row.ID) {
			counts.Count(excludedCount, 1)
			return nil
		}
		return tasks.Push(row, int64(weight), 0)
	}
	if p.Input != "" {
		err = p.readOCD(push)
	} else if p.fromHistory() {
		err = p.planHistory(ctx, add, &counts)
	}
	for _, in := range slices.SortedStableFunc(slices.Values(p.Instances), func(a, b kit.PrepareInstance) int { return cmp.Compare(a.Repo, b.Repo) }) {
		err = cmp.Or(err, push(labelRow{PrepareInstance: in}, labelTaskContexts/labelTaskInstances))
	}
	if err != nil {
		return counts, err
	}
	if len(p.Exclude) > 0 && counts.Other[excludedCount] == 0 {
		if err := p.env.ExcludedNothing(p.Exclude); err != nil {
			return counts, err
		}
	}
	return counts, tasks.Flush()
}

// repoInID matches SWE-bench's owner__name-123 and SWE-smith's owner__name.commit8.bug.
var repoInID = regexp.MustCompile(`^(.+?)__(.+?)(?:\.[0-9a-f]{8}\..*|-\d+)$`)

func (p *preparer) readOCD(push func(row labelRow, weight int) error) error {
	places := map[string]string{}
	return p.input.EachWhole([]string{"instance_id", "samples"}, func(row records.Row) error {
		var r labelRow
		var idErr, issueErr error
		r.ID, idErr = row.ID("instance_id")
		r.Issue, issueErr = row.String(kit.FirstOf(row, "issue_description", "issue", "problem_statement"))
		if r.Repo, _ = row.String("repo"); r.Repo == "" && repoInID.MatchString(r.ID) {
			r.Repo = repoInID.ReplaceAllString(r.ID, "$1/$2")
		}
		switch err := cmp.Or(idErr, issueErr, row.Decode("samples", &r.Samples)); {
		case err != nil:
			r.Error = err.Error()
		case places[r.ID] != "":
			r.Error = fmt.Sprintf("%s repeats %s; put an instance's samples in one row", row.Place(), places[r.ID])
		default:
			places[r.ID] = row.Place()
		}
		weight := kit.RowWeight
		for _, s := range r.Samples {
			weight += len(s.Initial)
		}
		return push(r, weight)
	})
}

func (p *preparer) label(ctx context.Context, w *job.Work, rows []labelRow) (counts job.Counts, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	miner := labels.NewMiner(p.repos, p.env.Store, p.env.Logf, p.labelling)
	if p.ranker != nil {
		miner.Rank = func(ctx context.Context, in instances.Instance) ([]labels.Hit, error) {
			hits, failure, err := p.ranker.Rank(ctx, w, kit.IssueOf(in), &counts)
			if err != nil {
				stop(err)
			}
			return hits, cmp.Or(err, failure)
		}
	}
	label, noun := p.labelInstances, "instances "
	if p.fromHistory() {
		label, noun = p.labelCommits, "commits "
	}
	errs, err := label(ctx, miner, rows)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return counts, err
	}
	for i, err := range errs {
		r := &rows[i]
		if counts.Rows++; err == nil && r.Passages[len(r.Passages)-1].Support > 0 && p.Input == "" {
			counts.Count(strings.ReplaceAll(noun+"with no negative", " ", "_"), 1)
		}
		if skip, ok := errors.AsType[labels.Skip](err); ok {
			r.Skip = noun + string(skip)
			counts.Count(strings.ReplaceAll(r.Skip, " ", "_"), 1)
		} else if err != nil {
			r.Error = kit.Printable(strings.TrimPrefix(r.ID+": "+err.Error(), ": "))
			counts.Fail(r.Error)
		}
		if r.Samples = nil; p.Mode != instancesMode || err != nil {
			r.Patch, r.TestPatch = "", ""
		}
	}
	kit.CountSkipped(&counts, miner.Skipped)
	countSome(&counts, falseNegatives, miner.Guarded)
	if p.teacher != nil {
		err = p.teach(ctx, w, rows, &counts)
	}
	return counts, err
}

func countSome(counts *job.Counts, name string, n int) {
	if n > 0 {
		counts.Count(name, int64(n))
	}
}

// labelInstances gives each row its passages, and returns what is wrong with each.
func (p *preparer) labelInstances(ctx context.Context, miner *labels.Miner, rows []labelRow) ([]error, error) {
	errs := make([]error, len(rows))
	for i := range rows {
		switch r := &rows[i]; {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case r.Error != "":
			errs[i] = errors.New(r.Error)
		case strings.TrimSpace(r.Issue) == "":
			errs[i] = errors.New("the issue is empty")
		case p.Input != "":
			r.Passages, errs[i] = labels.FromOCD(r.Samples, segment.Options{MaxLines: p.MaxLines})
		default:
			r.Issue = strings.ReplaceAll(r.Issue, "\r\n", "\n") // as locate does
			in := r.Instance()
			in.Problem = r.Issue
			r.Passages, errs[i] = miner.FromPatch(ctx, in, p.History.MaxFunctions)
		}
	}
	return errs, nil
}
