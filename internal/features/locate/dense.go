package locate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"batchd/data/vectors"
	"batchd/internal/core/store"
	"batchd/internal/features/embed"
	"batchd/internal/features/kit"
	"batchd/search/dense"
)

// denseScorer compares an issue with code by their vectors.
type denseScorer struct {
	*embed.Embedder
	// queries is the same, unless issues have a token limit of their own.
	queries           *embed.Embedder
	queryPrompt, text string
	// stored is nil unless the vectors of nodes come from folder.
	stored *vectors.Manifest
	folder string
}

func openDenseMethod(ctx context.Context, l *locator) (*method, error) {
	d, err := l.embedder(ctx)
	if d == nil {
		return nil, cmp.Or(err, kit.Invalid("dense ranking needs an embedder; give --model"))
	}
	return &method{rank: func(ctx context.Context, s *kit.Subject) (*ranking, error) {
		nodes := s.Candidates(l.NodeType)
		scores, err := d.scores(ctx, s, nodes)
		if err != nil {
			return nil, err
		}
		return rankingOf(l.NodeType, ranked(nodes, scores)), nil
	}}, nil
}

// embedder returns nil if the options name none.
func (l *locator) embedder(ctx context.Context) (_ *denseScorer, err error) {
	if l.dense != nil || l.Model.Model == "" && l.Vectors == "" {
		return l.dense, nil
	}
	if l.dense, err = openDense(ctx, l.env, l.DenseOptions); err != nil {
		return nil, err
	}
	if m := l.dense.stored; m != nil && !slices.Contains(m.NodeTypes, l.NodeType) {
		return nil, kit.Invalid("%s has no vectors of type %s; embed the graphs with --node-types %[2]s", l.Vectors, l.NodeType)
	}
	return l.dense, nil
}

func openDense(ctx context.Context, env *kit.Env, o embed.DenseOptions) (*denseScorer, error) {
	open := openComputedDense
	if o.Vectors != "" {
		open = openStoredDense
	}
	d, err := open(ctx, env, o)
	if err != nil {
		return nil, err
	}
	if d.queries = d.Embedder; o.QueryTokens == 0 || o.QueryTokens == d.Provenance.Recipe.MaxTokens {
		return d, nil
	}
	made := d.Provenance
	made.Recipe.MaxTokens, o.Model.MaxTokens = o.QueryTokens, o.QueryTokens
	if d.queries, err = embed.OpenRecorded(ctx, env, o.Model, made, kit.Prompt{Text: &d.queryPrompt}, o.Vectors); err != nil {
		return nil, fmt.Errorf("--query-tokens: %w", err)
	} else if d.queries.Model.Room(d.queryPrompt) < 1 {
		return nil, kit.Invalid("the prompt leaves no room for the issue in %d tokens; raise --query-tokens", o.QueryTokens)
	}
	return d, nil
}

func openComputedDense(ctx context.Context, env *kit.Env, o embed.DenseOptions) (*denseScorer, error) {
	nodes, queries, err := embed.OpenNodeEmbedders(ctx, env, o)
	if err != nil {
		return nil, err
	}
	return &denseScorer{Embedder: nodes, queryPrompt: queries.Provenance.Prompt, text: o.Text}, nil
}

// openStoredDense opens the model as a folder of vectors records it.
func openStoredDense(ctx context.Context, env *kit.Env, o embed.DenseOptions) (*denseScorer, error) {
	folder, err := vectors.Open(o.Vectors)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	made := kit.Provenance{Model: folder.Model, Adapter: folder.Adapter}
	if err := json.Unmarshal(folder.Engine, &made.Recipe); err != nil {
		return nil, fmt.Errorf("the recipe in %s: %w", o.Vectors, err)
	}
	e, err := embed.OpenRecorded(ctx, env, o.Model, made, kit.Prompt{Text: &folder.Prompt}, o.Vectors)
	if err != nil {
		return nil, err
	}
	return &denseScorer{Embedder: e, queryPrompt: folder.QueryPrompt, text: folder.Text, stored: new(folder.Manifest), folder: o.Vectors}, nil
}

func (d *denseScorer) identity() any {
	stored, _ := json.Marshal(d.stored) // it was read from JSON
	identity := []any{d.Provenance.Recipe, d.Provenance.Prompt, d.queryPrompt, fmt.Sprintf("%x", store.KeyOf(string(stored)))}
	if d.queries != d.Embedder {
		identity = append(identity, d.queries.Provenance.Recipe)
	}
	return identity
}

// scores returns the cosine of each node with the issue, or NaN if it has no vector.
func (d *denseScorer) scores(ctx context.Context, s *kit.Subject, nodes []int32) ([]float32, error) {
	if d.stored != nil {
		return d.storedScores(ctx, s, nodes)
	}
	texts := make([]string, len(nodes))
	for i, node := range nodes {
		if text, ok := embed.TextOf(&s.Nodes[node], d.text); ok {
			texts[i] = kit.Printable(text.Join())
		}
	}
	return d.similarities(ctx, s, d.queryPrompt, s.Issue, texts)
}

// similarities returns the cosine of each text with a query that follows prompt,
// or NaN for a text that is empty or that the model fails.
func (d *denseScorer) similarities(ctx context.Context, s *kit.Subject, prompt, query string, texts []string) ([]float32, error) {
	q, err := d.query(ctx, s, prompt, query)
	if err != nil {
		return nil, err
	}
	results, err := d.EmbedAll(ctx, s, texts)
	if err != nil {
		return nil, stopJob(err)
	}
	values := make([][]float32, len(results))
	for i, r := range results {
		if values[i] = r.Values(); r.Err != "" {
			s.Counts.Count("candidates_without_a_vector", 1)
		}
	}
	return dense.Cosines(q, values, d.Provenance.Recipe.Normalize)
}

func (d *denseScorer) query(ctx context.Context, s *kit.Subject, prompt, text string) ([]float32, error) {
	e, err := d.queries.WithPrompt(kit.Prompt{Text: &prompt}, "")
	if err != nil {
		return nil, err
	}
	results, err := e.EmbedAll(ctx, s, []string{text})
	switch {
	case err != nil:
		return nil, stopJob(err)
	case results[0].Encoded == nil:
		return nil, errors.New("embedding the issue: " + cmp.Or(results[0].Err, "it is empty"))
	case results[0].Truncated():
		s.Counts.Count("issues_truncated_by_the_embedder", 1)
		s.Counts.Truncated++
	}
	return results[0].Values(), nil
}
