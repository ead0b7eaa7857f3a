package locate

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"batchd/internal/core/checksum"
	"batchd/internal/engine"
	"batchd/internal/features/embed"
	"batchd/internal/features/kit"
	"batchd/internal/job"
	"batchd/search/fusion"
)

// FitFusion fits the fusion ranker to benchmark instances.
type FitFusion struct {
	Instances          []kit.PrepareInstance `json:"instances" role:"text"`
	Exclude            []string              `json:"exclude_instances,omitempty" role:"text" flag:"exclude-instances" as:"ids" group:"Instances" help:"leave out these instances, such as your test set: ids separated by commas, or @FILE"`
	Repos              string                `json:"repos,omitempty" role:"clones"`
	embed.DenseOptions `only:"model adapter max-tokens query-tokens" help:"an embedder, to fit the weight of its scores too: a Hub <name>, a folder or a URL"`
	Reranker           engine.Options `json:"reranker,omitzero" only:"model adapter max-tokens" rename:"model=reranker adapter=reranker-adapter max-tokens=reranker-max-tokens" group:"Reranking" help:"a cross-encoder, to fit the weight of its scores too: a Hub <name>, a folder or a URL"`
	Instruction        string         `json:"instruction,omitempty" role:"text" flag:"instruction" group:"Reranking" help:"the <task> to judge functions by, for a reranker that takes one (default: the model's)"`
	RerankTop          int            `json:"rerank_top,omitempty" flag:"rerank-top" group:"Reranking" help:"the <number> of functions for the models to score (default: 100)"`
	ModelsOnly         bool           `json:"models_only,omitempty" flag:"models-only" excludes:"folds" help:"keep the shipped ranker, and fit only the weights of --model and --reranker, for which some dozens of instances are enough"`
	Output             string         `json:"output" role:"output" flag:"output,o" help:"the JSON <file> of weights to write (default: standard output)"`
	// Folds, if set, is a folder to get, for each repository, weights that never saw it.
	Folds string `json:"folds,omitempty" role:"output" flag:"folds" help:"for cross-validation, also write to this <folder> a set of weights for each repository, fitted without that repository"`
}

const fusionFolds = 5

type fusionFitter struct {
	*FitFusion
	// locator has the code and the models.
	locator *locator
	rows    []kit.LocateInstance
	patches []kit.TruthInstance
	// folds has the repositories that each set of weights leaves out. The first, for the output, has none.
	folds [][]string
}

// Kind implements Spec.
func (*FitFusion) Kind() string { return "fit-fusion" }

// Resolve implements Spec.
func (s *FitFusion) Resolve(ctx context.Context, env *kit.Env) (_ *job.Job, err error) {
	l := &locator{env: env, LocateOptions: LocateOptions{DenseOptions: s.DenseOptions, Reranker: s.Reranker, Instruction: s.Instruction, RerankTop: s.RerankTop}}
	f := &fusionFitter{FitFusion: s, locator: l, folds: [][]string{nil}}
	for _, in := range s.Instances {
		if !slices.ContainsFunc(s.Exclude, func(id string) bool { return strings.EqualFold(id, in.ID) }) {
			row := kit.LocateInstance{ID: in.ID, Repo: in.Repo, Revision: in.Revision, Issue: in.Issue, Error: in.Error}
			row.CheckIssue()
			f.rows, f.patches = append(f.rows, row), append(f.patches, in.TruthInstance)
		}
	}
	switch {
	case len(f.rows) == 0:
		return nil, kit.Invalid("no instance is left to learn from")
	case s.RerankTop < 0:
		return nil, kit.Invalid("--rerank-top is %d; give 1 or more", s.RerankTop)
	case s.ModelsOnly && !l.consultsModels():
		return nil, kit.Invalid("--models-only needs --model or --reranker")
	case len(s.Exclude) > 0 && len(f.rows) == len(s.Instances):
		if err := env.ExcludedNothing(s.Exclude); err != nil {
			return nil, err
		}
	}
	if s.Folds != "" {
		if f.folds = append(f.folds, dealFolds(f.rows)...); len(f.folds) < 3 {
			return nil, kit.Invalid("--folds needs instances of two repositories or more")
		}
		err = kit.CheckWritable(s.Folds)
	}
	if err = cmp.Or(err, kit.CheckExtension(s.Output, "JSON", ".json"), kit.CheckOutputFile(s.Output)); err != nil {
		return nil, err
	}
	if l.code, err = env.OpenCode(ctx, kit.Code{Repos: s.Repos}, f.rows); err != nil {
		return nil, err
	}
	if err := l.openFusionModels(ctx); err != nil {
		return nil, err
	}
	steps, err := f.steps()
	if err != nil {
		return nil, err
	}
	identity := map[string]any{"evidence": fusion.Version, "input": kit.DigestOf([]any{f.rows, f.patches}), "code": l.code.Identity, "folds": f.folds}
	if l.addModelsTo(identity); l.consultsModels() {
		identity["top"], identity["instruction"], identity["start"] = l.RerankTop, s.Instruction, kit.DigestOf(steps[0].start)
	}
	j := &job.Job{Kind: s.Kind(), Output: s.Output, Dir: job.Beside(s.Output), Identity: identity, Tokens: l.tokens(),
		Assemble: func(ctx context.Context, w *job.Work) error { return f.write(ctx, w, steps[len(steps)-1]) }}
	for i, step := range steps {
		j.Stages = append(j.Stages, job.Stage{Name: step.name, Parallel: min(runtime.GOMAXPROCS(0), 8), Sharded: i == len(steps)-1, Plan: step.plan, Run: step.gather})
	}
	return j, nil
}

// dealFolds deals the repositories, by their files' names, into groups of about equal numbers of instances.
func dealFolds(rows []kit.LocateInstance) [][]string {
	counts := map[string]int{}
	for _, row := range rows {
		if row.Error == "" {
			counts[foldFile(row.Repo)]++
		}
	}
	folds := make([][]string, min(fusionFolds, len(counts)))
	sizes := make([]int, len(folds))
	for _, repo := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		least := slices.Index(sizes, slices.Min(sizes))
		folds[least], sizes[least] = append(folds[least], repo), sizes[least]+counts[repo]
	}
	return folds
}

func (f *fusionFitter) write(ctx context.Context, w *job.Work, last *fitStep) error {
	all, err := last.weights(ctx, w)
	for n, weights := range all {
		paths := []string{f.Output}
		if n > 0 {
			paths = nil
		}
		for _, name := range f.folds[n] {
			paths = append(paths, filepath.Join(f.Folds, name))
		}
		f.locator.env.Logf("fitted to %d instances", len(weights.TrainedOn))
		for _, path := range paths {
			err = cmp.Or(err, f.locator.env.WriteOutput(path, func(out io.Writer) error { return kit.WriteIndented(out, checksum.JSON{Value: weights}) }))
		}
	}
	return err
}
