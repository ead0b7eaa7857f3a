package locate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"

	"batchd/data/graph"
	"batchd/data/symbols"
	"batchd/internal/core/store"
	"batchd/internal/engine"
	"batchd/internal/features/embed"
	"batchd/internal/features/kit"
	"batchd/internal/features/rerank"
	"batchd/internal/job"
	"batchd/models/llm"
	"batchd/search/spider"
)

// Locate ranks the files and functions that each issue needs changed.
type Locate struct {
	Output string `json:"output,omitempty" role:"report" flag:"output,o" help:"the <file> of JSON lines to write (default: standard output)"`
	LocateOptions
	// Instances has just one with a source folder.
	Instances []kit.LocateInstance `json:"instances" role:"text"`
	// Results is kept apart from the options, since no method may see it.
	Results SpiderResults `json:"results,omitzero"`
}

// LocateOptions say how to rank.
type LocateOptions struct {
	kit.Code
	Method string `json:"method" role:"text" flag:"method" help:"how to rank"`
	// NodeType is what is ranked: function, class or file.
	NodeType string `json:"node_type" role:"text" flag:"node-type" choices:"function class file" help:"what to rank: function, class or file"`
	Top      int    `json:"top" flag:"top" as:"int" help:"the <number> of files and of functions to return; --format list shows 10 unless this is given"`
	Explain  bool   `json:"explain,omitempty" flag:"explain" help:"say why each result ranks where it does; bm25 and dense have only their score"`
	// List writes for a reader, in place of JSON lines.
	List bool `json:"list,omitempty"`
	// Workers is how many instances a process ranks at once; 0 lets it choose.
	Workers int `json:"workers,omitempty" flag:"workers" help:"instances to rank at once (default: by the cores, or 8 with a chat model)"`

	// Weights is a file or folder from FitFusion, in place of the shipped weights.
	Weights string `json:"weights,omitempty" role:"input" flag:"weights" for:"fusion" group:"Fusion" help:"a <file> from trainer fit-fusion, or its folder of folds (default: the shipped weights)"`
	// HeldOut takes, for each repository, shipped weights that never saw it.
	HeldOut bool `json:"held_out,omitempty" flag:"held-out" for:"fusion" group:"Fusion" help:"for each repository, use shipped weights that were not fitted to it; the default weights saw none of SWE-bench's test repositories"`
	// PlainBM25 has SpIDER's settings, in place of those for code.
	PlainBM25          bool `json:"plain_bm25,omitempty"`
	embed.DenseOptions `for:"embedder" help:"the embedder, or for rerank without --reranker the cross-encoder: a Hub <name>, a folder or a URL"`

	// Rerank and spider start from the file or folder Candidates, or from the method FirstStage.
	FirstStage string `json:"first_stage,omitempty" role:"text" flag:"first-stage" also:"ranking-type" for:"second-stage" group:"Reranking" help:"the <method> to start from (default: dense if there is an embedder, or else fusion)"`
	Candidates string `json:"candidates,omitempty" role:"input" flag:"candidates" for:"second-stage" group:"Reranking" help:"start from this <file> of rankings, or from SpIDER's .npz file or a folder of them"`

	Reranker    engine.Options `json:"reranker,omitzero" only:"model adapter max-tokens" rename:"model=reranker adapter=reranker-adapter max-tokens=reranker-max-tokens" for:"second-stage fusion" group:"Reranking"`
	Instruction string         `json:"instruction,omitempty" role:"text" flag:"instruction" for:"second-stage fusion" group:"Reranking" help:"the <task> to judge documents by, for a model that takes one (default: the model's)"`
	RerankTop   int            `json:"rerank_top" flag:"rerank-top" as:"int" for:"rerank fusion" group:"Reranking" help:"the <number> of candidates for the reranker, or fusion's embedder, to score"`

	Spider spider.Options `json:"spider" role:"text" for:"spider" group:"SpIDER"`
	// Judge is "llm" or "reranker". Without it, the judge is the chat model if one is named.
	Judge          string   `json:"judge,omitempty" role:"text" flag:"judge" choices:"auto llm reranker" for:"spider" group:"SpIDER" help:"what picks the neighbors: llm or reranker; auto is llm if an --llm flag is given"`
	JudgeThreshold float64  `json:"judge_threshold,omitempty" flag:"judge-threshold" for:"spider" group:"SpIDER" help:"the reranker picks neighbors of at least this <score> (default: those among its best C)"`
	Chat           kit.Chat `json:"chat,omitzero"`

	Cortexa CortexaOptions `json:"cortexa,omitzero" for:"cortexa" group:"CORTEXA"`
}

// NewLocate returns a Locate with the default options.
func NewLocate() *Locate {
	return &Locate{LocateOptions: LocateOptions{Method: DefaultLocateMethod, NodeType: graph.Function, Top: 100, RerankTop: defaultRerankDepth, Spider: spider.Defaults()}}
}

// Kind implements Spec.
func (*Locate) Kind() string { return "locate" }

const (
	rankStage = "rank"
	// rankTaskRows is some seconds of work for a method that only computes.
	rankTaskRows = 4
	// waitingWorkers is how many instances wait for a chat model at once, as in SpIDER.
	waitingWorkers     = 8
	defaultRerankDepth = 100
)

// method is a way to rank, ready for use.
type method struct {
	// rank is called concurrently. Its error fails one row, unless it is from
	// stopJob or says that the chat model is out of reach or of budget.
	rank func(ctx context.Context, s *kit.Subject) (*ranking, error)
	// edges is set if rank reads the graph's edges, and waits if it mostly waits for a chat model.
	edges, waits bool
	// identity is what decides the output, beside the options and the models.
	identity any
	// assemble, if set, writes further outputs from the rows, in input order.
	assemble func(ctx context.Context, rows iter.Seq2[located, error]) error
}

// located is an instance's outcome.
type located struct {
	Index     int // in Locate.Instances
	ID, Error string
	// Text is its share of the output, and Extra is that of its ranking.
	// Both are empty if it has no stored graph, and is left out.
	Text, Extra []byte
	Caveats     []string
}

type stopError struct{ error }

func (e stopError) Unwrap() error { return e.error }

// stopJob marks a failure that is not the instance's own, so that the job stops
// and can resume.
func stopJob(err error) error {
	if err == nil {
		return nil
	}
	return stopError{err}
}

func stopsJob(err error) bool {
	_, marked := errors.AsType[stopError](err)
	return marked || errors.Is(err, llm.ErrUnavailable) || errors.Is(err, llm.ErrBudget)
}

// locator is what a method is made from. It holds no instance's fix.
type locator struct {
	LocateOptions
	env    *kit.Env
	output string
	code   *kit.CodeSource

	// These are opened on first use, while the job is resolved.
	dense  *denseScorer
	cross  *rerank.Reranker
	talker *kit.Chats
}

// Resolve implements Spec.
func (s *Locate) Resolve(ctx context.Context, env *kit.Env) (*job.Job, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	rows := slices.Clone(s.Instances)
	for i := range rows {
		if rows[i].CheckIssue(); rows[i].Error != "" && s.Folder != "" {
			return nil, errors.New(rows[i].Error)
		}
	}
	code, err := env.OpenCode(ctx, s.Code, rows)
	if err != nil {
		return nil, err
	}
	l := &locator{LocateOptions: s.LocateOptions, env: env, output: s.Output, code: code}
	m, err := methodNamed(s.Method).open(ctx, l)
	if err != nil {
		return nil, err
	}
	run := l.newRun(m, rows)
	j := &job.Job{Kind: s.Kind(), Output: s.Output, Stages: []job.Stage{run.stage()}, Assemble: run.assemble, Tokens: l.tokens()}
	if s.Folder == "" { // a folder is one task, which resumes through the store
		j.Dir = job.Beside(s.Output)
	}
	if j.Identity, err = run.identity(s.Results); err != nil {
		return nil, err
	}
	return j, s.Results.addTo(j, run)
}

func (s *Locate) check() error {
	switch {
	case methodNamed(s.Method).open == nil:
		return kit.Invalid("--method is %q; `batchd locate --help` lists the methods", s.Method)
	case !slices.Contains([]string{graph.Function, graph.Class, graph.File}, s.NodeType):
		return kit.Invalid("--node-type is %q; choose function, class or file", s.NodeType)
	case s.Cortexa.Entities != "" && s.Method != "cortexa":
		return kit.Invalid("--entities is for --method cortexa, and not for a first stage")
	case s.Top < 1:
		return kit.Invalid("--top is %d; give 1 or more", s.Top)
	case s.RerankTop < 1:
		return kit.Invalid("--rerank-top is %d; give 1 or more", s.RerankTop)
	case len(s.Instances) == 0 || s.Folder != "" && len(s.Instances) > 1:
		return kit.Invalid("%d instances are given; a folder takes one, and otherwise give one or more", len(s.Instances))
	case s.HeldOut && s.Weights != "":
		return kit.Invalid("--held-out chooses among the shipped weights; for your own, give --weights the output of `trainer fit-fusion --folds`")
	}
	formats := kit.CheckExtension(s.Output, "JSON lines", ".jsonl", ".ndjson")
	if s.List {
		formats = kit.CheckExtension(s.Output, "a list for a reader", ".txt")
	}
	return cmp.Or(formats, kit.CheckOutputFile(s.Output))
}

// chat returns the chat models.
func (l *locator) chat() (_ *kit.Chats, err error) {
	if l.talker == nil {
		l.talker, err = l.env.OpenChat(l.Chat)
	}
	return l.talker, err
}

func (l *locator) models() (models []kit.Model) {
	if l.dense != nil {
		if models = append(models, l.dense.Model); l.dense.queries != l.dense.Embedder {
			models = append(models, l.dense.queries.Model)
		}
	}
	if l.cross != nil {
		models = append(models, l.cross.Model)
	}
	return models
}

func (l *locator) addModelsTo(identity map[string]any) {
	if l.dense != nil {
		identity["embedder"] = l.dense.identity()
	}
	if l.cross != nil {
		identity["reranker"] = l.cross.Provenance.Recipe
	}
}

func (l *locator) tokens() func() (input, computed int64) {
	var each []func() (int64, int64)
	for _, m := range l.models() {
		each = append(each, kit.TokensSince(m))
	}
	return func() (input, computed int64) {
		for _, tokens := range each {
			i, c := tokens()
			input, computed = input+i, computed+c
		}
		return input, computed
	}
}

type locateRun struct {
	*locator
	method *method
	rows   []kit.LocateInstance
	// trained is what the models were trained on.
	trained kit.Training
}

func (l *locator) newRun(m *method, rows []kit.LocateInstance) *locateRun {
	var trained [][]string
	for _, model := range l.models() {
		trained = append(trained, model.TrainedOn())
	}
	return &locateRun{l, m, rows, kit.TrainingOf(trained...)}
}

func (r *locateRun) identity(results SpiderResults) (map[string]any, error) {
	input, err := json.Marshal([]any{r.rows, results})
	options := r.LocateOptions
	options.Workers, options.Chat = 0, kit.Chat{}
	identity := map[string]any{"format": 2, "input": fmt.Sprintf("%x", store.KeyOf(string(input))), "options": options,
		"method": r.method.identity, "graph": graph.BuildVersion, "symbols": symbols.Version, "code": r.code.Identity}
	r.addModelsTo(identity)
	if r.talker != nil {
		identity["chat"] = r.talker.Identity()
	}
	return identity, err
}

func (r *locateRun) stage() job.Stage {
	// Each worker holds a graph, and parsing uses every core regardless.
	size, workers := rankTaskRows, min(runtime.GOMAXPROCS(0), 8)+1
	if r.method.waits {
		size, workers = 1, waitingWorkers
	} else if len(r.models()) > 0 {
		workers = max(workers, r.env.ModelTasks())
	}
	return job.Stage{
		Name: rankStage, Parallel: cmp.Or(r.Workers, workers), Sharded: true, Run: r.task,
		Plan: func(_ context.Context, _ *job.Work, add job.AddTask) (job.Counts, error) {
			return job.Counts{}, r.code.Plan(r.rows, size, add)
		},
	}
}

func (r *locateRun) task(ctx context.Context, w *job.Work, input []byte) (part []byte, counts job.Counts, err error) {
	indexes, err := kit.DecodeRows[int](input)
	if err != nil {
		return nil, counts, err
	}
	rows := make([]located, len(indexes))
	for i, s := range r.code.Subjects(ctx, kit.Pick(r.rows, indexes), r.method.edges, w, &counts) {
		row := located{Index: indexes[i], ID: kit.Printable(s.ID)}
		found, err := r.rank(ctx, s)
		switch {
		case ctx.Err() != nil:
			return nil, counts, context.Cause(ctx)
		case stopsJob(err), err != nil && r.Folder != "":
			return nil, counts, err
		case errors.Is(err, kit.ErrNoGraph):
			counts.Count(kit.WithoutGraph, 1)
			rows[i] = located{Index: row.Index, ID: row.ID, Error: err.Error()}
			continue
		case err != nil:
			found, row.Error = &ranking{}, kit.Printable(err.Error())
			counts.Fail(row.ID + ": " + row.Error)
		}
		r.reportSkipped(s, found)
		if row.Error == "" {
			s.Caveats = kit.CaveatsOf(*s.Counts, s.Caveats)
			row.Caveats = s.Caveats
		}
		if row.Text, err = r.format(s, found, row.Error); err != nil {
			return nil, counts, err
		}
		row.Extra = found.Extra
		rows[i] = row
		counts.Rows++
	}
	part, err = kit.EncodeRows(rows)
	return part, counts, err
}

func (r *locateRun) rank(ctx context.Context, s *kit.Subject) (*ranking, error) {
	if s.Err != nil {
		return nil, s.Err
	}
	if len(s.Files) == 0 {
		err := fmt.Errorf("%s has no source file in a supported language (`batchd graph --help` lists them)", cmp.Or(s.Folder, s.Repo, s.ID))
		if skipped := s.Stats.Skipped.String(); skipped != "" {
			err = fmt.Errorf("%w; skipped: %s", err, skipped)
		}
		if !r.Tests {
			err = fmt.Errorf("%w; tests count only with --tests", err)
		}
		return nil, err
	}
	r.trained.Note(ctx, s)
	found, err := r.method.rank(ctx, s)
	s.Counts.Truncated = min(s.Counts.Truncated, 1) // which counts rows
	if err == nil && len(*found.of(r.NodeType)) == 0 && len(s.Candidates(r.NodeType)) > 0 {
		err = fmt.Errorf("%s ranks no %s of this code; try another --node-type", cmp.Or(r.Candidates, r.Vectors, r.FirstStage, r.Method), r.NodeType)
	}
	return found, err
}

// outcomes returns the rows in input order.
func (r *locateRun) outcomes(ctx context.Context, w *job.Work) ([]located, error) {
	rows := make([]located, len(r.rows))
	return rows, kit.EachRow(ctx, w, rankStage, func(row located) error {
		rows[row.Index] = row
		return nil
	})
}

// Check implements kit.Checker.
func (s *Locate) Check() (err error) {
	alone := *s
	if alone.Output = ""; s.Method == "spider" {
		err = (&locator{LocateOptions: s.LocateOptions, code: new(kit.CodeSource)}).checkSpider()
	}
	return cmp.Or(alone.check(), err)
}

func (s *Locate) WrittenFiles() []string { return kit.InFolder(s.Cortexa.Entities, entityFiles[:]...) }
