package kinds

import (
	"context"

	"batchd/internal/app/engine"
	"batchd/internal/app/job"
	"batchd/internal/core/store"
	"batchd/internal/data/records"
)

const (
	embedStage  = "embed"
	vectorSpace = "vectors"
)

// textRow is a text to embed, and then its result.
type textRow struct {
	ID    rowID
	Place string // for an error
	Text  string
	// Result has its Err set from the start if the text could not be read.
	Result result

	// These are a chunk's.
	Path, Symbol       string
	StartLine, EndLine int
}

func (t textRow) values(ids idType, index int64) []any {
	r := t.Result
	return []any{ids.value(t.ID, index), r.values(), r.tokens(), r.truncated(), orNull(r.Err)}
}

// embedder is a model with a prompt: what every job that embeds has in common.
type embedder struct {
	env        *Env
	model      Model
	provenance provenance
	key        string
}

// openEmbedder opens a model, with a prompt as withPrompt chooses it.
func (env *Env) openEmbedder(ctx context.Context, o engine.Options, p Prompt, usual string) (*embedder, error) {
	o.Task = engine.Embed
	model, err := env.Models.Open(ctx, o)
	if err != nil {
		return nil, err
	}
	e := embedder{env: env, model: model, provenance: provenanceOf(o, model)}
	return e.withPrompt(p, usual)
}

// withPrompt returns e with the model's prompt called usual, unless p chooses another.
func (e embedder) withPrompt(p Prompt, usual string) (_ *embedder, err error) {
	if e.provenance.Prompt, err = p.resolve(e.model, usual); err != nil {
		return nil, err
	}
	e.key, err = recipeKey(e.provenance.Recipe, e.provenance.Prompt)
	return &e, err
}

func (e *embedder) keyOf(text string) store.Key { return store.KeyOf(e.key, text) }

func (e *embedder) columns(ids idType) []records.Column {
	return []records.Column{
		ids.column(),
		{Name: "embedding", Type: records.Vector, Size: e.provenance.Recipe.Dimensions},
		{Name: "tokens", Type: records.Int},
		{Name: "truncated", Type: records.Bool},
		{Name: "error", Type: records.String},
	}
}

// pushText adds a text to a plan.
type pushText func(textRow) error

// readTexts pushes every text of an input.
type readTexts func(context.Context, *job.Work, pushText) (job.Counts, error)

// job returns a job, all but its assembly, that embeds what read pushes. The
// argument input stands for that in the job's identity.
func (e *embedder) job(kind, output string, input any, read readTexts) *job.Job {
	stage := e.stage(embedStage, read)
	stage.Sharded = true
	return &job.Job{
		Kind:     kind,
		Identity: map[string]any{"format": resultVersion, "recipe": e.provenance.Recipe, "prompt": e.provenance.Prompt, "input": input},
		Output:   output,
		Dir:      job.Beside(output),
		Stages:   []job.Stage{stage},
		Tokens:   tokensSince(e.model),
	}
}

func (e *embedder) stage(name string, read readTexts) job.Stage {
	plan := func(ctx context.Context, w *job.Work, add job.AddTask) (job.Counts, error) {
		tasks := packer[textRow]{add: add, full: e.env.partWeight()}
		counts, err := read(ctx, w, func(t textRow) error {
			return tasks.push(t, textWeight(t.Text, e.provenance.Recipe.MaxTokens), len(t.Text))
		})
		if err != nil {
			return counts, err
		}
		return counts, tasks.flush()
	}
	return job.Stage{Name: name, Parallel: e.env.modelTasks(), Eager: true, Plan: plan, Run: rowTask(e.complete)}
}

// complete replaces the text of each row by its result.
func (e *embedder) complete(ctx context.Context, w *job.Work, rows []textRow) (job.Counts, error) {
	var readable []*textRow
	var texts []string
	var keys []store.Key
	for i := range rows {
		if t := &rows[i]; t.Result.Err == "" {
			readable, texts, keys = append(readable, t), append(texts, t.Text), append(keys, e.keyOf(t.Text))
		}
	}
	counts := job.Counts{Rows: int64(len(rows))}
	results, err := e.env.reuser(w, vectorSpace).results(ctx, keys, &counts, func(ctx context.Context, indexes []int) ([]engine.Result, error) {
		return e.model.Embed(ctx, e.provenance.Prompt, pick(texts, indexes))
	})
	if err != nil {
		return counts, err
	}
	for i, t := range readable {
		if t.Result = results[i]; t.Result.Err != "" {
			t.Result.Err = printable(t.Place) + ": " + t.Result.Err
		}
	}
	for i := range rows {
		t := &rows[i]
		t.Place, t.Text = "", ""
		if t.Result.Err != "" {
			counts.Fail(t.Result.Err)
		} else if t.Result.truncated() {
			counts.Truncated++
		}
	}
	return counts, nil
}
