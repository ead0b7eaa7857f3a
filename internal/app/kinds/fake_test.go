package kinds

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"batchd/internal/app/engine"
	"batchd/internal/app/job"
	"batchd/internal/core/store"
	"batchd/internal/models/hub"
)

// fakeModel's tokens are words, and its answers are checksums of its inputs.
// It fails a text that is empty or says "NaN", and remembers what it computed.
type fakeModel struct {
	// onCall may block a call, or fail it whole.
	onCall func(ctx context.Context) error
	forget bool

	mu       sync.Mutex
	options  engine.Options
	computed map[string]int
	stats    engine.Stats
}

func (m *fakeModel) Open(_ context.Context, o engine.Options) (Model, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.options = o
	return m, nil
}

func (m *fakeModel) Workers() []string { return []string{"cpu"} }

func (m *fakeModel) Recipe() engine.Recipe {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := m.options
	return engine.Recipe{Task: o.Task, Weights: o.Model, Pooling: o.Pooling, MaxTokens: fakeLimit, Dimensions: max(o.Dimensions, 2)}
}

const fakeLimit = 16

func (m *fakeModel) Prompt(name string) (string, error) {
	return map[string]string{"query": "Q:"}[name], nil
}

func (m *fakeModel) TrainedOn() []string { return nil }

func (m *fakeModel) Room(string) int { return fakeLimit }

var fakeWord = regexp.MustCompile(`\S+`)

func (m *fakeModel) TokenEnds(text string) (ends []int) {
	for _, span := range fakeWord.FindAllStringIndex(text, -1) {
		ends = append(ends, span[1])
	}
	return ends
}

func (m *fakeModel) Stats() engine.Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stats
}

func fakeValue(input string) float32 { return float32(crc32.ChecksumIEEE([]byte(input))%4096) / 4096 }

func (m *fakeModel) answer(prefix, text string, width int) engine.Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.computed == nil || m.forget {
		m.computed = map[string]int{}
	}
	if m.computed[prefix+text]++; text == "" || strings.Contains(text, "NaN") {
		return engine.Result{Err: errors.New("no good")}
	}
	words := len(strings.Fields(text))
	r := engine.Result{Values: make([]float32, width), Tokens: min(words, fakeLimit), Truncated: words > fakeLimit}
	r.Values[width-1], r.Values[0] = 1, fakeValue(prefix+text)
	m.stats.InputTokens += int64(r.Tokens)
	m.stats.ComputedTokens += int64(r.Tokens)
	return r
}

func (m *fakeModel) call(ctx context.Context) error {
	if m.onCall == nil {
		return nil
	}
	return m.onCall(ctx)
}

func (m *fakeModel) Embed(ctx context.Context, prompt string, texts []string) (results []engine.Result, err error) {
	width := m.Recipe().Dimensions
	for _, text := range texts {
		results = append(results, m.answer(prompt, text, width))
	}
	return results, m.call(ctx)
}

func (m *fakeModel) Rerank(ctx context.Context, instruction string, queries []engine.Query) ([][]engine.Result, error) {
	results := make([][]engine.Result, len(queries))
	for i, q := range queries {
		for _, document := range q.Documents {
			results[i] = append(results[i], m.answer(instruction+q.Text+"|", document, 1))
		}
	}
	return results, m.call(ctx)
}

// checkOnce fails unless the model computed this many inputs, each once.
func (m *fakeModel) checkOnce(t *testing.T, want int) {
	t.Helper()
	for input, n := range m.computed {
		if n != 1 {
			t.Errorf("computed %q %d times", input, n)
		}
	}
	if len(m.computed) != want {
		t.Errorf("computed %d inputs, want %d", len(m.computed), want)
	}
	m.computed = nil
}

// lab is a folder and an Env with a fake model, a cache and very small parts.
type lab struct {
	testing.TB
	dir    string
	model  *fakeModel
	env    *Env
	stdout bytes.Buffer
}

func newLab(t testing.TB) *lab {
	l := &lab{TB: t, dir: t.TempDir(), model: new(fakeModel)}
	l.env = &Env{Store: store.Open(t.TempDir()), Models: l.model, Stdout: &l.stdout, Logf: t.Logf, fixedPartWeight: 100}
	l.env.OpenDataset = func(ctx context.Context, name string) (*hub.Repo, error) {
		return hub.Open(ctx, name, hub.Options{Dataset: true})
	}
	return l
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) file(name string, lines ...string) string {
	l.must(os.MkdirAll(filepath.Dir(l.path(name)), 0o777))
	l.must(os.WriteFile(l.path(name), []byte(strings.Join(lines, "\n")+"\n"), 0o666))
	return l.path(name)
}

// try runs a job as a daemon would: from the JSON form of its Spec.
func (l *lab) try(spec Spec, o job.Options) (job.Summary, error) {
	options, err := json.Marshal(spec)
	l.must(err)
	spec, err = Decode(spec.Kind(), options)
	l.must(err)
	j, err := spec.Resolve(l.Context(), l.env)
	if err != nil {
		return job.Summary{}, err
	}
	l.stdout.Reset()
	return job.Run(l.Context(), j, o)
}

func (l *lab) run(spec Spec) job.Summary {
	l.Helper()
	summary, err := l.try(spec, job.Options{})
	l.must(err)
	return summary
}

// expect compares some columns of the rows on standard output with want, which
// has a line for each row. An error column shows only where the error is.
func (l *lab) expect(columns string, want ...string) {
	l.Helper()
	var got []string
	for line := range strings.Lines(strings.ReplaceAll(l.stdout.String(), l.dir+"/", "")) {
		var row map[string]json.RawMessage
		l.must(json.Unmarshal([]byte(line), &row))
		var cells []string
		for _, column := range strings.Fields(columns) {
			cell := string(row[column])
			if place, _, found := strings.Cut(cell, ": "); found && column == "error" {
				cell = place[1:]
			}
			cells = append(cells, cell)
		}
		got = append(got, strings.Join(cells, " "))
	}
	if g, w := strings.Join(got, "\n"), strings.Join(want, "\n"); g != w {
		l.Errorf("%s:\n%s\nwant:\n%s", columns, g, w)
	}
}

func fakeNumber(input string) string { return fmt.Sprint(fakeValue(input)) }

func fakeVector(input string) string { return "[" + fakeNumber(input) + ",1]" }
