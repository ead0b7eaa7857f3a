package models

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"batchd/internal/core"
	"batchd/internal/models/internal/arch"
)

// template frames a pair for a chat model. Its three parts are tokenized apart.
type template struct {
	Prefix string `json:"prefix"`
	// Body has {instruction} and {query}, and the document follows it.
	Body        string `json:"body"`
	Suffix      string `json:"suffix"`
	Instruction string `json:"instruction"`
}

// qwenTemplate is the input that Qwen3-Reranker was trained on.
var qwenTemplate = template{
	Prefix: "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct provided. " +
		"Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n",
	Body:        "<Instruct>: {instruction}\n<Query>: {query}\n<Document>: ",
	Suffix:      "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n",
	Instruction: "Given a web search query, retrieve relevant passages that answer the query",
}

// chooseScoring gives a chat model its template and its two answers.
func (m *Model) chooseScoring() error {
	m.Spec.Yes, m.Spec.No = -1, -1
	_, chats := m.tokenizer.ID("<|im_start|>")
	if chats && m.Spec.Config.Family == arch.Decoder && m.card.Template == nil {
		m.card.Template = new(qwenTemplate)
		m.card.Template.Instruction = cmp.Or(m.text.DefaultPrompt, qwenTemplate.Instruction)
	}
	if m.card.Template == nil {
		return nil
	}
	if !strings.Contains(m.card.Template.Body, "{query}") {
		return fmt.Errorf("%s: the template's body has no {query}", CardFile)
	}
	yes, _ := m.tokenizer.Encode("yes", 2)
	no, _ := m.tokenizer.Encode("no", 2)
	if len(yes) == 1 && len(no) == 1 {
		m.Spec.Yes, m.Spec.No = yes[0], no[0]
	}
	// Other answers go with another template, and ours would give plausible nonsense.
	if a := m.text.Answers; a != nil && *a != (answers{m.Spec.Yes, m.Spec.No}) {
		return fmt.Errorf("its LogitScore compares tokens %d and %d, not \"yes\" and \"no\"; of language models, only those in Qwen3-Reranker's style can rerank", a.Yes, a.No)
	}
	return nil
}

// Pairs prepares queries and documents for scoring under one instruction.
type Pairs struct {
	model *Model
	// before and after surround the query in a template's body.
	before, after  string
	prefix, suffix []int32
	// room is the tokens left for the query and the document.
	room int
}

// Pairs checks that the instruction leaves room for a pair. An empty one means
// the model's default.
func (m *Model) Pairs(instruction string) (*Pairs, error) {
	p, t := &Pairs{model: m}, m.card.Template
	switch {
	case t != nil:
		if err := checkText("instruction", instruction); err != nil && instruction != "" {
			return nil, err
		}
		p.prefix, _ = m.encode(t.Prefix, -1)
		p.suffix, _ = m.encode(t.Suffix, -1)
		fill := strings.NewReplacer("{instruction}", cmp.Or(instruction, t.Instruction)).Replace
		before, after, _ := strings.Cut(t.Body, "{query}")
		p.before, p.after = fill(before), fill(after)
		body, _ := m.encode(p.before+p.after, m.Spec.MaxTokens)
		p.room = m.Spec.MaxTokens - len(p.prefix) - len(body) - len(p.suffix)
	case instruction != "":
		return nil, fmt.Errorf("model %s takes no instruction; leave it out, or put it in the query", m.name)
	default:
		p.room = m.Spec.MaxTokens - len(m.wrap(nil, nil, true).Tokens)
	}
	const leastRoom = 8
	if p.room < leastRoom {
		return nil, fmt.Errorf("the template and instruction leave no room for a query and a document in %d tokens; raise --max-tokens to %d or more",
			m.Spec.MaxTokens, m.Spec.MaxTokens-p.room+leastRoom)
	}
	return p, nil
}

// Query is one query, ready for its documents.
type Query struct {
	*Pairs
	text string
	ids  []int32
	cut  bool
}

// Query prepares a query. A causal model's is cut here, to three quarters of
// the room, so that all its documents share it, each has at least a quarter,
// and no score depends on which other documents came with it.
func (p *Pairs) Query(text string) (*Query, error) {
	if err := checkText("query", text); err != nil {
		return nil, err
	}
	m, q := p.model, &Query{Pairs: p, text: text}
	if m.card.Template == nil {
		text = m.text.DefaultPrompt + text
	}
	if m.card.Template == nil && !m.Spec.Config.Causal {
		// Longer than the room, since the longer side of a pair gets the odd token.
		q.ids, q.cut = m.encode(text, 64*p.room)
		return q, nil
	}
	q.ids, q.cut = m.encode(text, p.room*3/4)
	if q.cut && m.card.Template != nil {
		q.text = m.FirstTokens(text, len(q.ids))
	}
	return q, nil
}

// FirstTokens returns the text of the first n tokens, without tokenizing much more.
func (m *Model) FirstTokens(text string, n int) string {
	for size := 8 * n; ; size *= 2 {
		start := text[:min(size, len(text))]
		// The margin keeps the cut word at the end of start out of the result.
		if ends := m.tokenizer.Ends(strings.ToValidUTF8(start, "")); len(ends) > n+32 || len(start) == len(text) {
			if len(ends) == 0 {
				return text
			}
			if n < len(ends) && ends[n] == ends[n-1] { // a character of several tokens
				n = max(slices.Index(ends, ends[n]), 1)
			}
			return text[:ends[min(n, len(ends))-1]]
		}
	}
}

// Input joins the query and a document. Only their ends are ever cut.
func (q *Query) Input(document string) (Input, error) {
	if err := checkText("document", document); err != nil {
		return Input{}, err
	}
	var in Input
	if m := q.model; m.card.Template != nil {
		// One string, since tokens can merge across the seams.
		body, cut := m.encode(q.before+q.text+q.after+document, m.Spec.MaxTokens-len(q.prefix)-len(q.suffix))
		in = Input{core.Sequence{Tokens: slices.Concat(q.prefix, body, q.suffix)}, cut || q.cut}
	} else {
		ids, cut := m.encode(document, max(q.room, len(q.ids))+1)
		queryLen, documentLen := q.divide(len(q.ids), len(ids))
		in = Input{m.wrap(q.ids[:queryLen], ids[:documentLen], true), cut || q.cut || queryLen+documentLen < len(q.ids)+len(ids)}
	}
	if len(in.Tokens) == 0 {
		return in, errors.New("the pair has no tokens")
	}
	in.Pool = q.model.Spec.span(len(in.Tokens), 0)
	return in, nil
}

// divide shares the room. An encoder cuts the longer side first, as
// sentence-transformers does, so a document keeps at least half.
func (q *Query) divide(query, document int) (int, int) {
	switch {
	case q.model.Spec.Config.Causal:
	case query <= document:
		query = min(query, q.room/2)
	default:
		query = min(query, q.room-min(document, q.room/2))
	}
	return query, min(document, q.room-query)
}
