package embed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"batchd/data/graph"
	"batchd/data/records"
	"batchd/data/vectors"
	"batchd/internal/core/store"
	"batchd/internal/engine"
	"batchd/internal/features/kit"
	"batchd/internal/job"
	"batchd/models/hub"
)

// The ways to turn a node into text.
const (
	// NativeText puts the node's id, its path and name, on a line before its
	// code, and uses the model as its makers configured it.
	NativeText = "native"
	// SpiderText is SpIDER's recipe: stripped code alone, no prompts, mean
	// pooling, unit length, and 2048 tokens.
	SpiderText = "spider"

	spiderMaxTokens = 2048
)

const (
	queryStage = "issues"
)

// EmbedGraphs asks for a vector for each node of stored graphs.
type EmbedGraphs struct {
	// Input is a folder of graphs, or a data set on the Hub.
	Input string `json:"input" role:"dataset"`
	// Output is a folder of vectors or, by its extension, a file with a row for each node.
	Output      string         `json:"output" role:"output"`
	Model       engine.Options `json:"model"`
	Prompt      kit.Prompt     `json:"prompt"`
	QueryPrompt kit.Prompt     `json:"query_prompt" only:"prompt" rename:"prompt=query-prompt" help:"the <text> to put before each issue (default: the model's)"`
	// Text defaults to NativeText, and NodeTypes to functions.
	Text        string   `json:"text,omitempty" role:"text" flag:"text" choices:"native spider" help:"the text embedded for a node: native (path, name and code) or spider (as in the SpIDER paper)"`
	NodeTypes   []string `json:"node_types,omitempty" role:"text" flag:"node-types" default:"function" help:"the <types> of node to embed: function, class, file"`
	Subsets     []string `json:"subsets,omitempty" role:"text" flag:"subset" help:"only these <subsets> of the graphs, such as SWE-PolyBench/java"`
	InstanceIDs []string `json:"instance_ids,omitempty" role:"text"`
	// Issues, if any, are embedded too, and narrow the graphs to their ids.
	Issues map[string]string `json:"issues,omitempty" role:"text"`
	// Commits, by instance, are those that the graphs must have been built at.
	Commits map[string]string `json:"commits,omitempty" role:"text"`
	// NPZ adds SpIDER's file for each instance.
	NPZ bool `json:"npz,omitempty" flag:"npz" help:"also write an .npz file for each instance, in SpIDER's format"`
	// VectorDType is as in Embed.
	VectorDType string `json:"vector_dtype,omitempty" role:"text"`
}

// Kind implements Spec.
func (*EmbedGraphs) Kind() string { return "embed-graphs" }

// graphEmbedder is an EmbedGraphs with its input and model open.
type graphEmbedder struct {
	*Embedder
	spec    *EmbedGraphs
	repo    *hub.Repo
	dataset *graph.Dataset
	recipe  vectors.Recipe
	queries *Embedder
	// rows is nil if the output is a folder.
	rows *kit.RowOutput
	half bool
	// stamps are those of the shards, from just before identity read them.
	stamps map[string]stamp
}

// Resolve implements Spec.
func (s *EmbedGraphs) Resolve(ctx context.Context, env *kit.Env) (*job.Job, error) {
	g := &graphEmbedder{spec: s}
	if err := g.openGraphs(ctx, env); err != nil {
		return nil, err
	}
	if err := g.checkOutput(env); err != nil {
		return nil, err
	}
	var err error
	if g.half, err = halfVectors(s.VectorDType, g.rows); err != nil {
		return nil, err
	}
	if err := g.openModel(ctx, env); err != nil {
		return nil, err
	}
	identity, err := g.identity(ctx)
	if err != nil {
		return nil, err
	}
	j := g.job(s.Kind(), s.Output, identity, g.planUnchanged)
	if j.Dir = filepath.Join(s.Output, kit.InnerWorkDir); g.rows != nil {
		j.Output, j.Dir = g.rows.Path, job.Beside(g.rows.Path)
	}
	if len(s.Issues) > 0 {
		j.Stages = append(j.Stages, g.queries.stage(queryStage, g.planIssues))
	}
	j.Assemble, j.Follows = g.assemble, true
	// A graph that cannot be read is an error, and no row.
	j.Made = func(c job.Counts) bool { return c.InputTokens > 0 || c.Rows > c.Errors }
	return j, nil
}

func (g *graphEmbedder) openGraphs(ctx context.Context, env *kit.Env) (err error) {
	s := g.spec
	g.recipe.Text = cmp.Or(s.Text, NativeText)
	if err := checkNodeText(s.Text); err != nil {
		return err
	}
	if g.repo, err = env.OpenDataset(ctx, s.Input); err != nil {
		return err
	}
	all, err := graph.Open(ctx, kit.GraphSource{Repo: g.repo})
	if err != nil {
		return fmt.Errorf("%s: %w", s.Input, err)
	}
	var unknown []string
	if g.dataset, unknown, err = all.Select(s.Subsets, s.InstanceIDs); err != nil {
		return kit.Invalid("--subset: %w", err)
	}
	if len(unknown) > 0 {
		return kit.Invalid("--instance-ids: %s has no graph for %d of them, such as %q", s.Input, len(unknown), unknown[0])
	}
	if err := g.narrowToIssues(env); err != nil {
		return err
	}
	for _, e := range g.dataset.Entries {
		if commit := s.Commits[e.ID]; commit != "" {
			if same, _ := kit.BuiltAt(e.Origin(), commit, commit); !same {
				return kit.ErrOtherCommit(s.Input, e.ID, e.Origin(), commit)
			}
		}
	}
	g.recipe.NodeTypes, err = nodeTypes(s.NodeTypes, all.Entries)
	return err
}

func (g *graphEmbedder) narrowToIssues(env *kit.Env) (err error) {
	if len(g.spec.Issues) == 0 {
		return nil
	}
	ids := slices.Sorted(maps.Keys(g.spec.Issues))
	var unknown []string
	switch g.dataset, unknown, err = g.dataset.Select(nil, ids); {
	case len(unknown) == len(ids):
		return kit.Invalid("--instances: %s has no graph for any of them, such as %q", g.spec.Input, unknown[0])
	case len(unknown) > 0:
		env.Logf("leaving out %d instances that have no graph, such as %s", len(unknown), unknown[0])
	}
	return err
}

// nodeTypes checks the types asked for against those that the graphs can have.
func nodeTypes(asked []string, entries []graph.Entry) ([]string, error) {
	if len(asked) == 0 {
		return []string{graph.Function}, nil
	}
	known := map[string]int{graph.File: 0, graph.Class: 0, graph.Function: 0}
	for _, e := range entries {
		maps.Copy(known, e.NodeCounts)
	}
	var types []string
	for _, name := range asked {
		name = strings.TrimSpace(name)
		if _, ok := known[name]; !ok {
			name = strings.ToLower(name)
		}
		if _, ok := known[name]; !ok {
			return nil, kit.Invalid("--node-types has %q; choose from %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		types = append(types, name)
	}
	slices.Sort(types)
	return slices.Compact(types), nil
}

func (g *graphEmbedder) checkOutput(env *kit.Env) error {
	s := g.spec
	if _, err := records.OutputFormat(s.Output); err == nil {
		if s.NPZ || len(s.Issues) > 0 {
			return kit.Invalid("--npz and --instances need -o to name a folder")
		}
		rows, err := env.OpenRowOutput(s.Output)
		g.rows = &rows
		return err
	}
	if info, err := os.Stat(s.Output); err == nil && !info.IsDir() {
		return kit.Invalid("the output %s is a file; name a folder, or a .parquet, .arrow or .jsonl file", s.Output)
	}
	// Our own run may have been killed while it moved the files in.
	if _, err := os.Stat(filepath.Join(s.Output, kit.InnerWorkDir)); err != nil {
		if err := vectors.CheckReplaceable(s.Output); err != nil {
			return kit.Invalid("%w", err)
		}
	}
	return kit.CheckWritable(s.Output)
}

func checkNodeText(style string) error {
	if style != "" && style != NativeText && style != SpiderText {
		return kit.Invalid("--text is %q; choose %s or %s", style, NativeText, SpiderText)
	}
	return nil
}

// OpenNodeEmbedders opens one model, with the prompts for nodes and for issues.
func OpenNodeEmbedders(ctx context.Context, env *kit.Env, o DenseOptions) (nodes, queries *Embedder, err error) {
	if err := checkNodeText(o.Text); err != nil {
		return nil, nil, err
	}
	options, prompt, queryPrompt := o.Model, o.Prompt, o.QueryPrompt
	if o.Text == SpiderText {
		none := kit.Prompt{Text: new("")}
		options.Pooling, options.Normalize = cmp.Or(options.Pooling, "mean"), cmp.Or(options.Normalize, new(true))
		if options.MaxTokens == 0 { // a limit that the user chose is refused, not lowered
			options.MaxTokens, options.CapTokens = spiderMaxTokens, true
		}
		prompt, queryPrompt = cmp.Or(prompt, none), cmp.Or(queryPrompt, none)
	}
	if nodes, err = OpenEmbedder(ctx, env, options, prompt, "document"); err != nil {
		return nil, nil, err
	}
	queries, err = nodes.WithPrompt(queryPrompt, "query")
	return nodes, queries, err
}

func (g *graphEmbedder) openModel(ctx context.Context, env *kit.Env) (err error) {
	o := DenseOptions{Model: g.spec.Model, Prompt: g.spec.Prompt, QueryPrompt: g.spec.QueryPrompt, Text: g.recipe.Text}
	if g.Embedder, g.queries, err = OpenNodeEmbedders(ctx, env, o); err != nil {
		return err
	}
	p, r := g.Provenance, &g.recipe
	r.Model, r.Adapter, r.Dimensions = p.Model, p.Adapter, p.Recipe.Dimensions
	r.Prompt, r.QueryPrompt = p.Prompt, g.queries.Provenance.Prompt
	r.Engine, err = json.Marshal(p.Recipe)
	return err
}

func (g *graphEmbedder) identity(ctx context.Context) (map[string]any, error) {
	var content, issues []string
	digests := map[string]string{}
	g.stamps = map[string]stamp{}
	for _, e := range g.dataset.Entries {
		if _, ok := digests[e.NodesShard]; !ok {
			g.stamps[e.NodesShard] = g.stampOf(ctx, e.NodesShard)
			// A shard that cannot be read fails its own instances, later.
			digests[e.NodesShard], _ = g.repo.Digest(ctx, e.NodesShard)
		}
		content = append(content, e.ID, e.Subset(), fmt.Sprint(e.NumNodes), digests[e.NodesShard])
		if issue, ok := g.spec.Issues[e.ID]; ok {
			issues = append(issues, issue)
		}
	}
	return map[string]any{
		"content": fmt.Sprintf("%x", store.KeyOf(content...)), "issues": fmt.Sprintf("%x", store.KeyOf(issues...)),
		"--text": g.recipe.Text, "--node-types": g.recipe.NodeTypes, "--query-prompt": g.recipe.QueryPrompt,
	}, context.Cause(ctx)
}

// stamp changes whenever a file is written or replaced, even with what it held before.
type stamp struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

// stampOf is zero for a shard that cannot be had.
func (g *graphEmbedder) stampOf(ctx context.Context, shard string) stamp {
	var s unix.Stat_t
	if path, err := g.repo.File(ctx, shard); err != nil || unix.Stat(path, &s) != nil {
		return stamp{}
	}
	return stamp{s.Ino, s.Size, s.Ctim}
}

// planUnchanged fails unless the shards that were planned are those of the identity.
func (g *graphEmbedder) planUnchanged(ctx context.Context, w *job.Work, push pushText) (job.Counts, error) {
	counts, err := g.plan(ctx, w, push)
	for shard, before := range g.stamps {
		if err == nil && g.stampOf(ctx, shard) != before {
			err = cmp.Or(context.Cause(ctx), fmt.Errorf("%s: %s: %w", g.spec.Input, shard, records.ErrChanged))
		}
	}
	return counts, err
}

// DenseOptions choose an embedder, and what it reads.
type DenseOptions struct {
	// Model has no name if there is no embedder.
	Model       engine.Options `json:"model,omitzero" only:"model adapter max-tokens dimensions pooling"`
	Prompt      kit.Prompt     `json:"prompt,omitzero"`
	QueryPrompt kit.Prompt     `json:"query_prompt,omitzero" only:"prompt" rename:"prompt=query-prompt" help:"the <text> to put before the issue (default: the model's)"`
	QueryTokens int            `json:"query_tokens,omitempty" flag:"query-tokens" group:"Model" help:"truncate the issue to this many tokens, so that it can be longer than the code (default: --max-tokens)"`
	// Text is NativeText, the default, or SpiderText.
	Text string `json:"text,omitempty" role:"text" flag:"text" choices:"native spider" group:"Model" help:"the text embedded for a node: native (path, name and code) or spider (as in the SpIDER paper)"`
	// Vectors is a folder that holds the nodes' vectors. Its recipe settles
	// all of the above but QueryTokens, and where the model and its adapter are.
	Vectors string `json:"vectors,omitempty" role:"input" flag:"vectors" group:"Model" help:"use the vectors in this <folder> from batchd embed, and embed the issue with the same model"`
}
