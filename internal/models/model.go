// Package models runs embedding and reranking models from Hugging Face folders.
//
// A model has two halves. [Open] gives the host's: a [Model] turns text into
// token ids, and is safe for concurrent use. Its [Spec] is plain data, from
// which [Load] builds the device's half, a [Network], in this process or in a
// worker.
package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"batchd/internal/models/hub"
	"batchd/internal/models/internal/arch"
	"batchd/internal/models/tokenizer"
)

// Options choose a model and how to use it. Zero values mean the model's own.
type Options struct {
	// Model is a folder, or a Hub name with an optional @revision. So is
	// Adapter, for a PEFT LoRA adapter.
	Model, Adapter string
	// Rerank scores pairs; otherwise the model embeds texts.
	Rerank bool
	// Backend is native, onnx or auto, which takes ONNX when native cannot.
	Backend               string
	MaxTokens, Dimensions int
	// CapTokens lowers a MaxTokens beyond the model's positions, instead of refusing it.
	CapTokens bool
	// Pooling is cls, last, mean, max, weightedmean or mean_sqrt_len_tokens.
	Pooling   string
	Normalize *bool
	// Progress, if set, follows downloads, and Logf receives warnings.
	Progress func(file string, done, total int64)
	Logf     func(format string, args ...any)
}

// Spec is all that a worker needs to load a model: resolved settings and the
// paths of local files.
type Spec struct {
	Config  arch.Config
	Weights []string
	// ONNX is the exported model's file, if that backend runs it.
	ONNX    string
	Adapter string
	// Base is equal for models that can share frozen weights on a device, and
	// Stamp tells whether the files are still those that were opened.
	Base, Stamp string

	MaxTokens int
	Pooling   string
	// PoolingGuessed means that neither the user nor the model's files chose
	// it, so an ONNX export's own pooling comes first.
	PoolingGuessed bool
	Dense          []denseLayer
	// Dimensions is the length of one result: 1 for a reranker.
	Dimensions int
	Normalize  bool

	Rerank bool
	// Yes and No are the tokens whose logits score, if there is no classifier.
	Yes, No int32
}

// Digests identify the files that a model's answers depend on, by content.
type Digests struct{ Weights, Tokenizer, Adapter string }

// Model is the host's half of a model.
type Model struct {
	Spec    Spec
	Digests Digests

	name  string
	files *files
	// checkpoint identifies the base's tensors alone.
	checkpoint string
	text       textRules
	tokenizer  *tokenizer.Tokenizer
	card       card
	scores     bool
}

// Open finds or downloads a model's files, and checks all but its tensors.
func Open(ctx context.Context, o Options) (*Model, error) {
	m := &Model{name: o.Model, Spec: Spec{Rerank: o.Rerank}}
	own, err := m.open(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", o.Model, err)
	}
	if o.Adapter != "" {
		if err := m.openAdapter(ctx, o); err != nil {
			return nil, fmt.Errorf("adapter %s: %w", o.Adapter, err)
		}
	}
	if err = m.resolve(own, o); err == nil && o.Rerank {
		err = m.chooseScoring()
	}
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", o.Model, err)
	}
	m.Digests.Tokenizer = digestOf(m.Digests.Tokenizer, m.text.Lower, m.text.SkipPrompt, m.text.Append, m.card.Template)
	if o.Rerank && m.card.Template == nil && m.text.DefaultPrompt != "" {
		m.Digests.Tokenizer = digestOf(m.Digests.Tokenizer, m.text.DefaultPrompt)
	}
	m.Spec.Base, m.Spec.Stamp = digestOf(m.checkpoint, m.Spec.Config, m.Spec.positions()), m.Spec.stamp()
	return m, nil
}

func (m *Model) open(ctx context.Context, o Options) (own layout, err error) {
	f, err := openFolder(ctx, o.Model, o)
	if err != nil {
		return own, err
	}
	m.files = f.files
	if own, err = readLayout(f); err != nil {
		return own, err
	}
	if _, err := f.repo.File(ctx, "modules.json"); errors.Is(err, hub.ErrNotCached) && !o.Rerank && o.Logf != nil {
		o.Logf("warning: %v; the model's own pooling and prompts are unknown until `batchd download` has staged it", err)
	}
	if o.Rerank && own.Pooling != "" {
		return own, errors.New("it is an embedding model, with no head that scores a pair; rerank with one such as cross-encoder/ms-marco-MiniLM-L6-v2")
	}
	if err := m.openWeights(f, o); err != nil {
		return own, err
	}
	if err := m.openTokenizer(f, &own); err != nil {
		return own, err
	}
	if err := m.card.read(f); err != nil {
		return own, err
	}
	var config struct{ Architectures []string }
	if _, err := f.decode("config.json", &config); err != nil {
		return own, err
	}
	m.scores = own.Pooling == "" && (m.Spec.Config.LanguageModel || strings.Contains(strings.Join(config.Architectures, " "), "ForSequenceClassification"))
	m.text = own.textRules
	m.Digests.Weights = digestOf(m.checkpoint, m.Spec.Config, own.denseDigests)
	return own, nil
}

// openWeights chooses the backend, and fetches what it runs.
func (m *Model) openWeights(f folder, o Options) error {
	config, err := f.read("config.json")
	if errors.Is(err, fs.ErrNotExist) && f.has("adapter_config.json") {
		return errors.New("it is an adapter; pass it as --adapter, and its base as --model")
	} else if err != nil {
		return err
	}
	var native error
	if m.Spec.Config, native = arch.Parse(config); native != nil {
		native = fmt.Errorf("config.json: %w", native)
	} else if o.Backend != "onnx" {
		m.Spec.Weights, m.checkpoint, native = f.safetensors()
	}
	lacking := errors.Is(native, arch.ErrUnsupported) || errors.Is(native, errNoSafetensors)
	switch backend := cmp.Or(o.Backend, "auto"); {
	case backend != "auto" && backend != "native" && backend != "onnx":
		return fmt.Errorf("unknown backend %q; choose auto, native or onnx", backend)
	case backend == "native", backend == "auto" && native == nil, native != nil && !lacking:
		return native
	}
	if m.Spec.ONNX, m.checkpoint, err = f.onnx(); err != nil && native != nil {
		return fmt.Errorf("%w; and %w", native, err)
	}
	return err
}

const (
	unlimited = 1 << 30
	// rerankTokens is the limit in Qwen3-Reranker's published usage.
	rerankTokens = 8192
)

// resolve settles the limits and the pooling, from the options over the model's own.
func (m *Model) resolve(own layout, o Options) error {
	s := &m.Spec
	longest := cmp.Or(s.Config.MaxTokens, own.MaxTokens, 512)
	s.MaxTokens = min(cmp.Or(own.MaxTokens, longest), longest)
	if o.Rerank {
		s.MaxTokens = min(s.MaxTokens, rerankTokens)
	}
	if o.CapTokens {
		o.MaxTokens = min(o.MaxTokens, longest)
	}
	if s.MaxTokens = cmp.Or(o.MaxTokens, m.card.MaxTokens, s.MaxTokens); s.MaxTokens > longest || m.Room("") < 1 {
		return fmt.Errorf("--max-tokens is %d; choose from %d to %d", s.MaxTokens, s.MaxTokens-m.Room("")+1, longest)
	}

	if o.Rerank {
		if s.Dimensions, s.Pooling = 1, poolFirst; s.Config.Family == arch.Decoder {
			s.Pooling = poolLast
		}
		return nil
	}
	fallback := poolMean
	if s.Config.LanguageModel && s.Config.Causal {
		fallback = poolLast
	}
	s.PoolingGuessed = s.ONNX != "" && o.Pooling == "" && own.Pooling == ""
	var err error
	if s.Pooling, err = parsePooling(cmp.Or(o.Pooling, own.Pooling, fallback)); err != nil {
		return err
	}
	if s.Pooling == poolRootMean && len(own.Dense) > 0 || s.Pooling == poolWeighted && own.SkipPrompt {
		return fmt.Errorf("%s pooling is not supported with this model's Dense or include_prompt setting; choose another with --pooling", s.Pooling)
	}
	if s.Dense, s.Normalize = own.Dense, own.Normalize; o.Normalize != nil {
		s.Normalize = *o.Normalize
	}
	full := cmp.Or(own.Width, s.Config.Width)
	if len(own.Dense) == 0 && s.ONNX == "" { // a pooling config's width is only a note, and some are wrong
		full = s.Config.Width
	}
	if s.Dimensions = cmp.Or(o.Dimensions, own.Dimensions, full); s.Dimensions < 1 || s.Dimensions > full {
		return fmt.Errorf("--dimensions is %d; choose from 1 to %d", s.Dimensions, full)
	}
	return nil
}

// Shares reports whether inputs with a common prefix can compute it once.
func (s *Spec) Shares() bool { return s.Config.Causal && s.ONNX == "" }
